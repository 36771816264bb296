"""Overwrite protection in the commands."""

from pathlib import Path

import pytest
from support.sheets import CORRECT_LINE


@pytest.mark.parametrize(
    "command",
    [
        "grade example sheet.txt --csv work.csv",
        "grade example sheet.txt --xlsx work.xlsx",
        "solve example -o work.txt",
        "template example -o work.yaml",
    ],
)
def test_command_requires_force_to_overwrite_output(cli, command):
    Path("sheet.txt").write_text(CORRECT_LINE)
    path = Path(command.split()[-1])
    path.write_text("mine")
    exit_code, _, stderr = cli(*command.split())
    assert exit_code == 2 and "--force" in stderr and path.read_bytes() == b"mine"
    assert cli(*command.split(), "--force")[0] == 0 and path.read_bytes() != b"mine"
