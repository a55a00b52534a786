"""Finds the ops that the target cannot run, and reports them all in one error."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from tucano import ops
from tucano.errors import UnsupportedError
from tucano.ir import DType, Model, Note, Op
from tucano.passes.legalize.operands import lacking_dtype
from tucano.passes.legalize.rank_limits import working_rank
from tucano.passes.legalize.target import Target

_MOST_LINES = 10
_FOLLOWS = "it depends on an op that is refused"


class Unsupported(NamedTuple):
    """Ops of one kind that are refused for one reason. `node` names the first of them.

    Those that `follow` may convert once the others do.
    """

    op: str
    occurrences: int
    node: str
    reason: str
    follows: bool = False
    # "flex" or "custom" if the op could be written in that form.
    encoding: str = ""

    def __str__(self) -> str:
        return f"{self.op} x{self.occurrences}, at {self.node!r}: {' '.join(self.reason.split())}"


def find_unsupported(
    model: Model, target: Target, refused: Mapping[Op, str], from_tflite: bool
) -> list[Unsupported]:
    """Also gives each TfOp the encoding that the target allows for it."""
    found: dict[tuple[str, str], Unsupported] = {}
    for op in model.ops():
        if isinstance(op, ops.TfOp):
            entry = _encode(op, target, model.notes)
        elif reason := refused.get(op) or (not from_tflite and _kernel_objection(op)):
            entry = Unsupported(op.name, 1, op.label, reason)
        else:
            continue
        if entry is not None:
            key = entry.op, "" if entry.follows else entry.reason
            first = found.get(key, entry._replace(occurrences=0))
            found[key] = first._replace(occurrences=first.occurrences + 1)
    return sorted(found.values(), key=lambda entry: entry.follows)


def _encode(op: ops.TfOp, target: Target, notes: list[Note]) -> Unsupported | None:
    from tucano.formats.tensorflow.op_defs import find_op_def

    if op.encoding:
        return None
    if op.reason and "_tflite_input_indices" in op.attrs:
        return Unsupported(op.op, 1, op.label, op.reason)  # a recurrent stub is nobody's custom op
    known = find_op_def(op.op) is not None
    encoding = "flex" if known else "custom"
    if target.flex if known else target.allow_custom_ops:
        op.encoding = encoding
        _assume_result_types(op, notes)
        return None
    default = "it has no equivalent among the builtins" if known else "it is not a TensorFlow op"
    reason = op.reason or (_FOLLOWS if op.follows else default)
    return Unsupported(op.op, 1, op.label, reason, op.follows, encoding)


def _assume_result_types(op: ops.TfOp, notes: list[Note]) -> None:
    """Where neither the op nor its users state a type, the file still needs one."""
    dtype = op.operands[0].dtype if op.operands else DType.FLOAT32
    for y in op.outputs:
        if y.dtype is DType.UNKNOWN:
            y.type = y.type.with_dtype(dtype)
            message = f"a result of {op.op} has no stated type, and is stored as {dtype}"
            notes.append(Note("warning", message, op.label))
    op.types = tuple(y.type for y in op.outputs)


def _kernel_objection(op: Op) -> str | None:
    if (kernel := op.kernel) is None:
        return None
    if (dtype := lacking_dtype(op)) is not None:
        quantized = "quantized " if op.data.type.quantization else ""
        # An op that comes after an unknown one has an unknown type too.
        return None if dtype is DType.UNKNOWN else f"no kernel runs it on {quantized}{dtype}"
    if kernel.max_rank and (rank := working_rank(op)) > kernel.max_rank:
        return f"no kernel runs it at rank {rank}"
    if isinstance(op, ops.Rfft2D) and any(n & (n - 1) for n in op.lengths.ints or ()):
        return f"the kernel's lengths are powers of two, not {op.lengths.ints}"
    return None


def refusal(found: list[Unsupported]) -> UnsupportedError:
    listed = [entry for entry in found if not entry.follows] or found
    total = sum(entry.occurrences for entry in listed)
    lines = [f"{total} op{'s' * (total > 1)} cannot be converted to TensorFlow Lite:"]
    lines += [f"  {entry}" for entry in listed[:_MOST_LINES]]
    if rest := listed[_MOST_LINES:]:
        lines.append("  and " + ", ".join(f"{entry.op} x{entry.occurrences}" for entry in rest))
    if following := sum(entry.occurrences for entry in found) - total:
        lines.append(f"  ({following} more can be judged only when these convert.)")
    ways = [
        "Cut the graph short of them with --input and --output,",
        "or define them with --composites FILE.py.",
    ]
    encodings = {entry.encoding for entry in listed}
    others = []
    if "custom" in encodings:
        others.append("--allow-custom-ops leaves unknown ops to kernels of your own.")
    if "flex" in encodings:
        others.append(
            "--allow-flex-ops leaves TensorFlow's ops to a runtime with the Flex delegate."
        )
    return UnsupportedError("\n".join(lines), f"{' '.join(ways)}\n{' '.join(others)}")
