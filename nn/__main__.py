"""`python -m nn`, for when the `tinygrad-es` command is not on the PATH."""

import sys

from .course.cli.main import main

sys.exit(main())
