"""The `tucano` command. Nothing heavy is imported until the arguments have been parsed."""

from __future__ import annotations

import gc
import io
import sys
from collections.abc import Sequence

from tucano.cli.parser import make_parser
from tucano.errors import TucanoError, printable

_UPSTREAM_COMMANDS = ("tflite_convert", "toco")
_INTERRUPTED = 130


def run_program() -> int:
    """`main` as a process of its own, which need not collect a graph just before it ends."""
    gc.disable()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a model's names may be in any script
    status = main()
    gc.freeze()
    return status


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command, print any error, and return the exit code."""
    arguments = list(sys.argv[1:] if argv is None else argv)
    try:
        command = arguments[0] if arguments else None
        if command in _UPSTREAM_COMMANDS:
            from tucano.cli.upstream import run_upstream_command

            return run_upstream_command(command, [a for a in arguments[1:] if a != "--debug"])
        flags = vars(make_parser(command).parse_args(arguments))
        del flags["debug"]
        from tucano.cli import commands

        return int(getattr(commands, flags.pop("command"))(**flags))
    except KeyboardInterrupt:
        print("tucano: interrupted", file=sys.stderr)
        return _INTERRUPTED
    except TucanoError as error:
        print(f"tucano: {error}", file=sys.stderr)
    except BrokenPipeError:
        return 1
    except Exception as error:
        if "--debug" in arguments:
            raise
        print(_unexpected_error(error), file=sys.stderr)
    return 1


def _unexpected_error(error: Exception) -> str:
    if isinstance(error, OSError):
        return f"tucano: {printable(str(error))}"
    notes = getattr(error, "__notes__", [])  # from the innermost node out to the stage
    place = "".join(f" {note}" for note in dict.fromkeys(notes[-1:] + notes[:1]))
    if isinstance(error, MemoryError):
        return f"tucano: out of memory{printable(place)}"
    cause = printable(f"internal error{place}: {type(error).__name__}: {error}"[:600])
    return f"tucano: {cause}\nThis is a bug in tucano. --debug gives the traceback for a report."
