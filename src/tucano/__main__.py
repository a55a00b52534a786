"""`python -m tucano`."""

import sys

from tucano.cli import run_program

sys.exit(run_program())
