"""The commands and their flags. Each flag's `dest` is an argument of the Python API."""

from __future__ import annotations

import re
import sys
from argparse import SUPPRESS, Action, ArgumentParser, Namespace
from typing import Any, NoReturn

from tucano._version import VERSION
from tucano.cli import values
from tucano.errors import printable


class _Parser(ArgumentParser):
    def __init__(self, **settings: Any) -> None:
        # An abbreviation that works today would break when a later flag shares it.
        super().__init__(allow_abbrev=False, **settings)
        self._negative_number_matcher = re.compile(r"-\.?\d")  # so that -6,6 is a value

    def error(self, message: str) -> NoReturn:
        print(f"{self.prog}: {printable(message)}\nSee `{self.prog} --help`.", file=sys.stderr)
        sys.exit(1)


class _Collect(Action):
    """Gathers a repeated flag's (name, value) pairs in a dict."""

    def __call__(self, _: ArgumentParser, flags: Namespace, pair: Any, flag: object = None) -> None:
        setattr(flags, self.dest, (getattr(flags, self.dest) or {}) | dict([pair]))


def make_parser(chosen: str | None = None) -> ArgumentParser:
    """The parser of all commands, or, which is quicker to make, of the `chosen` one alone."""
    parser = _Parser(prog="tucano", description="Convert models to and from TensorFlow Lite.")
    parser.add_argument("--version", action="version", version=f"tucano {VERSION}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    for name in [chosen] if chosen in _COMMANDS else _COMMANDS:
        summary, add_flags = _COMMANDS[name]
        sub = commands.add_parser(name, help=summary, description=summary)
        sub.add_argument("--debug", action="store_true", help="show an internal error's traceback")
        if add_flags is not None:
            add_flags(sub)
    return parser


def make_convert_parser() -> ArgumentParser:
    """The flags of `convert` alone."""
    parser = _Parser(prog="tucano convert", add_help=False)
    _add_convert(parser)
    return parser


# fmt: off
def _add_reading(parser: ArgumentParser) -> None:
    add = parser.add_argument_group("reading the model").add_argument
    add("--input", dest="inputs", action=_Collect, type=values.input_cut, metavar="NAME[=SHAPE]",
        help="cut the graph here and/or fix the shape, as in x=1,224,224,3; -1 stays open")
    add("--output", dest="outputs", action="append", default=[], metavar="NAME",
        help="a node, node:1, or a signature's output key")
    add("--const", dest="constants", action=_Collect, type=values.assignment,
        metavar="NAME=VALUE", help="bind a placeholder, as in is_training=false")
    add("--signature", dest="signatures", action="append", default=[], metavar="KEY",
        help="default: every signature")
    add("--tag", dest="tags", action="append", metavar="TAG",
        help="a tag of the SavedModel's MetaGraph")
    add("--weights", metavar="FILE",
        help="the weights of a Keras model.json; default: the only such file beside it")
    add("--lora-scale", type=float, metavar="SCALE",
        help="LoRA's alpha over its rank, where an .h5 does not record it")
    add("--lambda-tf", type=int, metavar="1|2",
        help="which TensorFlow a Keras Lambda calls, where they differ; 1 is also tf.compat.v1")
    add("--composites", action="append", default=[], metavar="FILE.py",
        help="run this Python file, and expand the ops that it defines")
    add("--channels-last", action="append", nargs="?", const="", default=[], metavar="NAME",
        help="move the channels of this input or output to the end; default: of every image")


def _add_comparing(parser: ArgumentParser) -> None:
    parser.add_argument("--data", metavar="IN.npz", help="inputs to compare on; default: seeded")
    parser.add_argument("--tolerance", type=float, metavar="SHARE",
                        help="of the largest magnitude; default: 1e-4, more if quantized")


def _add_convert(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("source", metavar="MODEL", help="a TensorFlow, Keras, TF.js, ONNX, JAX or .tflite model")
    add("-o", dest="target", required=True, metavar="OUT",
        help=".tflite, .cc, .pb, .pbtxt or .dot; without a suffix, a SavedModel")
    add("--to", choices=["tflite", "c_array", "graphdef", "saved_model", "dot"],
        help="default: by OUT's suffix")
    add("--verify", action="store_true", help="compare the result with the source before writing")
    _add_comparing(parser)
    add("--report", metavar="FILE.html", help="write a page about the conversion")
    add("--no-optimize", dest="optimize", action="store_false", help="only translate")
    add("--dump-ir", metavar="FOLDER", help="write the IR after each stage")
    _add_reading(parser)

    add = parser.add_argument_group("the runtime").add_argument
    add("--target-runtime", metavar="RELEASE|NAME",
        help="use only what it has, as in 2.3, gpu or micro")
    add("--fuse-recurrent", action="store_true",
        help="write an LSTM or RNN as one op, which CompiledModel cannot load; default: a loop")
    add("--keep", action=_Collect, type=values.kept_op, metavar="NAME[=custom|composite]",
        help="keep this OpHint or Composite as one op")
    add("--feedback", action=_Collect, type=values.assignment, metavar="INPUT=OUTPUT",
        help="keep this output inside the model, as that input of the next call")
    add("--allow-custom-ops", action="store_true", help="write unknown ops as custom ops")
    add("--allow-flex-ops", action="store_true", help="write what has no builtin form as Flex ops")
    add("--max-arena", metavar="BYTES",
        help="for Micro: fit this RAM, as in 256K, by computing large layers in patches")
    add("--strip", action="store_true", help="leave tensor names and signatures out")
    add("--sparse", action="store_true", help="store pruned weights without their zeros")

    add = parser.add_argument_group("quantization").add_argument
    add("--quantize", choices=["float16", "dynamic", "int4", "int8", "int16x8", "uint8"])
    add("--calibration", metavar="DATA", help="samples: an .npz, an .npy or a folder of them")
    add("--min-snr", type=values.decibels, default=SUPPRESS, metavar="DB|none",
        help="widen ops until each output is this far above its noise, or else refuse")
    add("--plan", metavar="FILE.toml", help="follow this plan of precisions, and do not search")
    add("--save-plan", metavar="FILE.toml", help="write the plan, with what the search widened")
    add("--io-type", type=values.io_type, metavar="TYPE[,TYPE]",
        help="of the inputs and outputs: float32, int8, uint8 or int16")
    add("--integer-only", action="store_true", help="refuse ops that would stay in float")
    add("--keep-float", action="append", default=[], metavar="NAME",
        help="leave this node, or this kind of op, in float")
    add("--per-tensor", dest="per_channel", action="store_false",
        help="one scale for each weight tensor")
    add("--per-tensor-dense", dest="per_channel_dense", action="store_false",
        help="the same for dense layers alone")
    add("--input-stats", action=_Collect, type=values.named_pair, metavar="NAME=MEAN,STD",
        help="an input's encoding in uint8: real = (q - MEAN) / STD")
    add("--default-range", type=values.pair, metavar="MIN,MAX",
        help="the range of tensors that have no other")
    add("--no-fake-quant", dest="fake_quant", action="store_false",
        help="leave FakeQuant nodes out")
    add("--numeric-verify", choices=["layer", "model"],
        help="write a debug model, which gives each layer's own error or all the error so far")

    add = parser.add_argument_group("metadata for apps").add_argument
    add("--description", metavar="TEXT")
    add("--labels", metavar="FILE", help="one label on each line")
    add("--input-mean", type=values.numbers, metavar="MEAN[,...]")
    add("--input-std", type=values.numbers, metavar="STD[,...]")
    add("--sample-rate", type=int, metavar="HZ", help="the input is audio, at this rate")
    add("--vocabulary", metavar="FILE", help="the input is text, whose tokens this file numbers")
    add("--token-delimiter", metavar="REGEX", help="what lies between tokens; default: no word")
    add("--bert-inputs", type=values.names, metavar="IDS,MASK,SEGMENTS",
        help="default: told by their names")


def _add_inspect(parser: ArgumentParser) -> None:
    parser.add_argument("source", metavar="MODEL")
    parser.add_argument("--json", dest="as_json", action="store_true", help="print JSON")
    parser.add_argument("--html", metavar="FILE", help="write a page about the model")
    _add_reading(parser)


def _add_run(parser: ArgumentParser) -> None:
    parser.add_argument("source", metavar="MODEL")
    parser.add_argument("--data", required=True, metavar="IN.npz", help="one array for each input")
    parser.add_argument("-o", dest="destination", required=True, metavar="OUT.npz")
    _add_reading(parser)


def _add_verify(parser: ArgumentParser) -> None:
    parser.add_argument("reference", metavar="A", help="the reference; the reading flags cut it")
    parser.add_argument("candidate", metavar="B")
    _add_comparing(parser)
    _add_reading(parser)


def _add_composites(parser: ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE.py")
    parser.add_argument("--mlir", action="store_true", help="print the TFR module instead")
# fmt: on


# Those of TensorFlow are only listed here, and have a parser of their own.
_COMMANDS = {
    "convert": ("convert, optimize and quantize a model", _add_convert),
    "inspect": ("show a model's inputs, outputs and operators", _add_inspect),
    "run": ("run a model on the arrays of an .npz file", _add_run),
    "verify": ("run two models on the same inputs and compare them", _add_verify),
    "composites": ("print the op definitions in a file of Composites", _add_composites),
    "tflite_convert": ("convert with the flags of TensorFlow's tflite_convert", None),
    "toco": ("convert with the flags of TensorFlow's toco", None),
}
