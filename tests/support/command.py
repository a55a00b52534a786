import subprocess
import sys
from collections import namedtuple
from contextlib import redirect_stderr, redirect_stdout
from io import StringIO
from pathlib import Path

from tucano.cli import main

ROOT = Path(__file__).parents[2]
DIGITS = ROOT / "examples" / "digits"

Outcome = namedtuple("Outcome", "code out err")


def tucano_command(*words):
    """Run the command line in this process."""
    with redirect_stdout(StringIO()) as out, redirect_stderr(StringIO()) as err:
        try:
            code = main([str(word) for word in words])
        except SystemExit as stop:
            code = stop.code
    return Outcome(code, out.getvalue(), err.getvalue())


def tucano_process(*words, **options):
    """Run the command line as a process of its own, with the options of `subprocess.run`."""
    line = [sys.executable, "-B", "-m", "tucano", *words]
    return subprocess.run(line, stderr=subprocess.PIPE, text=True, **options)


def succeeds(*words):
    code, out, err = tucano_command(*words)
    assert code == 0, err
    return out


def refusal(*words):
    """The message of a command that must fail briefly, and not by a fault of ours."""
    code, _, err = tucano_command(*words)
    assert code == 1
    assert len(err.splitlines()) <= 15
    assert "internal error" not in err
    return err
