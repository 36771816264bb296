"""Teaching tools built on autograd and the δ method: solutions, grading and exams."""

from pathlib import Path

from tinygrad_es.locale import add_messages

add_messages(Path(__file__).with_name("locale"))
