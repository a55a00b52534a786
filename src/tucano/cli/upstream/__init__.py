"""`tucano tflite_convert` and `tucano toco`: those commands' flags as arguments of `convert`."""

from __future__ import annotations

from argparse import ArgumentTypeError
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

from tucano.api.outputs import summary_page
from tucano.cli.commands import convert
from tucano.cli.rewording import reword
from tucano.cli.upstream.cut import read_cut
from tucano.cli.upstream.flags import SOURCES, Flags, usage
from tucano.cli.upstream.quantization import quantization_arguments
from tucano.cli.upstream.wording import as_upstream_flag
from tucano.errors import TucanoError, UsageError

_FORMATS = {"TFLITE": "tflite", "TENSORFLOW_GRAPHDEF": "graphdef", "GRAPHVIZ_DOT": "dot"}


def run_upstream_command(command: str, words: Sequence[str]) -> int:
    """Run `tflite_convert` or `toco` with these words, and return the exit code."""
    if not words or {"-h", "--help"}.intersection(words):
        print(usage(command))
        return 0 if words else 1
    try:
        arguments = _arguments(Flags(words), toco=command == "toco")
    except (ValueError, ArgumentTypeError) as error:
        raise UsageError(f"a flag has a wrong value: {error}", "See docs/migration.md.") from error
    try:
        return convert(**arguments)
    except TucanoError as error:
        raise error.reworded(partial(reword, wording=as_upstream_flag)) from None


def _arguments(flags: Flags, *, toco: bool) -> dict[str, Any]:
    sources = [flags[name] for name in SOURCES.split() if name in flags]
    if len(sources) != 1 or "output_file" not in flags:
        remedy = f"Give --output_file and one of --{', --'.join(SOURCES.split())}."
        raise UsageError("one source and an output file are needed", remedy)
    flags.choice("input_format", _FORMATS, "")  # the content tells the format
    summary = flags.get("conversion_summary_dir")
    arguments = {
        "source": sources[0],
        "target": flags["output_file"],
        "to": flags.choice("output_format", _FORMATS, "tflite"),
        "allow_custom_ops": flags.is_on("allow_custom_ops"),
        "allow_flex_ops": flags.is_on("enable_select_tf_ops") or "SELECT_TF_OPS" in flags.op_sets,
        "fake_quant": not flags.is_on("drop_fake_quant"),
        "dump_ir": flags.get("dump_graphviz_dir"),
        "report": summary_page(summary) if summary else None,
    }
    cut, inputs = read_cut(flags, Path(sources[0]), toco=toco)
    return arguments | cut | quantization_arguments(flags, inputs, toco=toco)
