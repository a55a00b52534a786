"""Finds the ops that the target cannot run, and reports them all in one error."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from tucano import ops
from tucano.errors import UnsupportedError
from tucano.ir import DType, Model, Note, Op
from tucano.targets.kernels import exceeded_limit
from tucano.targets.litert import LiteRT

_MOST_LINES = 10
_FOLLOWS = "it depends on an op that is refused"
_ALLOWANCES: dict[tuple[str, ...], str] = {
    ("flex",): "--allow-flex-ops leaves TensorFlow's ops to a runtime with the Flex delegate.",
    ("custom",): "--allow-custom-ops leaves them to kernels of your own.",
    ("flex", "custom"): (
        "--allow-flex-ops with --allow-custom-ops leaves TensorFlow's ops to the Flex delegate,"
        " and the others to kernels of your own."
    ),
}


class Unsupported(NamedTuple):
    """Ops of one kind that are refused for one reason. `node` names the first of them.

    Those that `follow` may convert once the others do.
    """

    op: str
    occurrences: int
    node: str
    reason: str
    follows: bool = False
    # Of "flex" and "custom", the forms that the op could be written in.
    encodings: tuple[str, ...] = ()
    # Whether a Composite of its name would take its place.
    is_definable: bool = False

    def __str__(self) -> str:
        return f"{self.op} x{self.occurrences}, at {self.node!r}: {' '.join(self.reason.split())}"


def find_unsupported(model: Model, target: LiteRT, refused: Mapping[Op, str]) -> list[Unsupported]:
    """Also gives each TfOp the encoding that the target allows for it."""
    checks_kernels = model.semantics.framework_results
    entries = []
    for op in model.ops():
        if isinstance(op, ops.TfOp):
            entry = _encode(op, target, model.notes)
            entry = entry and entry._replace(is_definable=op.is_definable)
        elif reason := refused.get(op) or (checks_kernels and exceeded_limit(op)):
            entry = Unsupported(op.name, 1, op.label, reason)
        else:
            continue
        if entry is not None:
            entries.append(entry)
    return merged(entries)


def merged(entries: Iterable[Unsupported]) -> list[Unsupported]:
    """One entry for each kind of op and reason, with those that only follow at the end."""
    found: dict[tuple[str, str], Unsupported] = {}
    for entry in entries:
        key = entry.op, "" if entry.follows else entry.reason
        first = found.get(key, entry._replace(occurrences=0))
        shared = tuple(encoding for encoding in first.encodings if encoding in entry.encodings)
        found[key] = first._replace(occurrences=first.occurrences + 1, encodings=shared)
    return sorted(found.values(), key=lambda entry: entry.follows)


def _encode(op: ops.TfOp, target: LiteRT, notes: list[Note]) -> Unsupported | None:
    from tucano.formats.tensorflow.op_defs import REQUIRED, find_op_def

    if op.encoding:
        return None
    if not op.may_stay:
        return Unsupported(op.op, 1, op.label, op.reason, op.follows)
    if op.reason and "_tflite_input_indices" in op.attrs:
        return Unsupported(op.op, 1, op.label, op.reason)  # a recurrent stub is nobody's custom op
    op_def = find_op_def(op.op)
    encodings = ["flex"] if op_def else []
    # A custom op cannot hold a function, and no one wants a kernel for an op that merely follows.
    if op_def is None or not (op_def.function_attributes or op.follows):
        encodings.append("custom")
    allowed = {"flex": target.flex_ops, "custom": target.custom_ops}
    if encoding := next(filter(allowed.get, encodings), ""):
        op.encoding = encoding
        if op_def and encoding == "custom":  # whose kernel knows no defaults
            defaults = {name: x.default for name, x in op_def.attributes.items()}
            op.attrs = {name: x for name, x in defaults.items() if x is not REQUIRED} | op.attrs
        _assume_result_types(op, notes)
        return None
    default = "it has no equivalent among the builtins" if op_def else "it is not a TensorFlow op"
    reason = op.reason or (_FOLLOWS if op.follows else default)
    if target.has_static_arena:  # it has no Flex delegate, and a kernel cannot size its results
        is_static = all(y.type.static_shape is not None for y in op.outputs)
        encodings = ["custom"] if "custom" in encodings and is_static else []
    return Unsupported(op.op, 1, op.label, reason, op.follows, tuple(encodings))


def _assume_result_types(op: ops.TfOp, notes: list[Note]) -> None:
    """Where neither the op nor its users state a type, the file still needs one."""
    dtype = op.operands[0].dtype if op.operands else DType.FLOAT32
    for y in op.outputs:
        if y.dtype is DType.UNKNOWN:
            y.type = y.type.with_dtype(dtype)
            message = f"a result of {op.op} has no stated type, and is stored as {dtype}"
            notes.append(Note("warning", message, op.label))
    op.types = tuple(y.type for y in op.outputs)


def refusal(found: list[Unsupported], target: str = "TensorFlow Lite") -> UnsupportedError:
    """One error that lists them, with the ways out."""
    listed = [entry for entry in found if not entry.follows] or found
    total = sum(entry.occurrences for entry in listed)
    subject = "1 op" if total == 1 else f"{total} ops"
    lines = [f"{subject} cannot be converted to {target}:"]
    lines += [f"  {entry}" for entry in listed[:_MOST_LINES]]
    if rest := listed[_MOST_LINES:]:
        lines.append("  and " + ", ".join(f"{entry.op} x{entry.occurrences}" for entry in rest))
    if following := sum(entry.occurrences for entry in found) - total:
        lines.append(f"  ({following} more can be judged only when these convert.)")
    ways = "Cut the graph short of them with --input and --output"
    if all(entry.is_definable for entry in listed):
        ways += ", or define them with --composites FILE.py"
    others = [_ALLOWANCES[encodings] for encodings in sufficient_encodings(found)]
    return UnsupportedError("\n".join(lines), f"{ways}.\n{' '.join(others)}".rstrip())


def sufficient_encodings(found: Sequence[Unsupported]) -> list[tuple[str, ...]]:
    """Each choice of encodings that would let all these ops through."""
    # One that follows, and can have none, may convert once the others' results have types.
    options = [set(entry.encodings) for entry in found if entry.encodings or not entry.follows]
    enough = [
        choice for choice in _ALLOWANCES if options and all(o.intersection(choice) for o in options)
    ]
    return [choice for choice in enough if len(choice) == 1] or enough


def require_runnable(model: Model, target: LiteRT) -> None:
    """Refuse, in one error, all that the target objects to in a finished model."""
    nodes = defaultdict(list)
    for op in model.ops():
        if cause := target.objection(op):
            nodes[cause].append(op.label)
    for cause, name in target.model_objections(model):
        nodes[cause].append(name)
    if not nodes:
        return
    lines = [f"{target.name} cannot run this model:"]
    for cause, (first, *others) in list(nodes.items())[:_MOST_LINES]:
        more = f" and {len(others)} more" if others else ""
        lines.append(f"  {cause}, at {first!r}{more}")
    if len(nodes) > _MOST_LINES:
        lines.append(f"  and {len(nodes) - _MOST_LINES} other kinds")
    raise UnsupportedError("\n".join(lines), target.remedy(model))
