"""Variables: constants as long as nothing writes them, and resource ops once something does."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

from tucano.errors import InvalidModelError, UnsupportedError
from tucano.frontends.tensorflow.lower.registry import Handle, ValueOrHandle, as_value, lowers
from tucano.frontends.tensorflow.lower.resources import Resource, Resources
from tucano.ir import DType, Symbol, TensorType, Value
from tucano.ir.dims import open_dims
from tucano.ops import (
    AssignVariable,
    Builder,
    ReadVariable,
    UnsortedSegmentMax,
    UnsortedSegmentMin,
    UnsortedSegmentProd,
    UnsortedSegmentSum,
    VarHandle,
)


class CheckpointTensor(Handle):
    """A tensor of the checkpoint. It is looked up only if it is used."""

    def __init__(self, resources: Resources, key: bytes, spec: bytes) -> None:
        self._resources, self._key, self._spec = resources, key, spec

    def read(self, b: Builder) -> Value:
        return b.constant(self._resources.checkpoint.tensor(self._key, self._spec))


class Variable(Resource):
    """It is taken to be frozen until a write is traced. What read it before that is then stale."""

    noun = "variable"

    def __init__(self, resources: Resources, name: str) -> None:
        super().__init__(resources, name)
        self.declared = TensorType(DType.UNKNOWN, None)
        self.node = name
        self.is_reference = False
        self.written = False
        self._first: ValueOrHandle | None = None
        self._type: TensorType | None = None
        self._read_frozen = self._read_unset = False

    def first_value(self, b: Builder) -> Value | None:
        if (entry := self.resources.checkpoint_entries.get(self.node)) is None:
            self.resources.restore()
        elif self._first is None:
            self._first = CheckpointTensor(self.resources, *entry)
        if self.unknown_writer:
            raise UnsupportedError(f"the variable {self.name!r} is set by {self.unknown_writer}")
        if isinstance(self._first, Handle):
            self._first = self._checked(self._first.read(b))
        return self._first

    def _checked(self, value: Value) -> Value:
        if value.dtype is not self.declared.dtype or not _fits(value.type, self.declared):
            cause = f"the variable {self.name!r} is {self.declared}, but was saved as {value.type}"
            raise InvalidModelError(cause, "Use the checkpoint that was saved with this graph.")
        value.name = self.name
        return value

    def current_type(self, b: Builder) -> TensorType:
        if self._type is None:
            first = self.first_value(b)
            self._type = self.declared if first is None else first.type
        return self._type

    def load(self, b: Builder) -> Value:
        first = self.first_value(b)
        if first is not None and (self.resources.initializing or not self.written):
            self._read_frozen |= not self.resources.initializing
            return first
        self._read_unset |= not (self.written or self.resources.initializing)
        return b.add(ReadVariable(self._handle(b), self.current_type(b)))

    def store(self, b: Builder, new: ValueOrHandle, *, reshapes: bool = False) -> None:
        if self.resources.initializing:
            self.note_first_value(b)
            new = new if isinstance(new, CheckpointTensor) else as_value(b, new)
            self._first = None if isinstance(new, Value) and new.constant is None else new
            return
        value, old = as_value(b, new), self.current_type(b)
        if value.dtype is not old.dtype:
            raise InvalidModelError(f"the {old.dtype} variable {self.name!r} is given {value.type}")
        if value is self._first and not self.written:
            # As Keras on JAX does with all that it does not train. A real write makes this stale.
            self._read_frozen = True
            return
        trusted = not reshapes and _fits(value.type, self.declared)
        covering = old.widened(value.type.refined(self.declared) if trusted else value.type)
        if _pattern(covering) != _pattern(old):
            self._type, self.resources.stale = covering, True
        b.add_all(AssignVariable(self.as_resource(b), value))

    def as_resource(self, b: Builder) -> Value:
        """Its handle, for an op that may write it."""
        self.resources.stale |= self._read_frozen and not self.written
        self.written = True
        return self._handle(b)

    def _handle(self, b: Builder) -> Value:
        return b.add(VarHandle(self.name))

    def read(self, b: Builder) -> Value:
        return self.load(b) if self.is_reference else super().read(b)

    def as_operand(self, b: Builder) -> Value:
        return self.load(b) if self.is_reference else self.as_resource(b)

    def check(self) -> None:
        # An initializer is how state starts. It is not what training has made of a weight.
        initializer = f"{self.node}/Assign"
        if self.written and self._first is None and initializer in self.resources.program.nodes:
            self.resources.run_initializers([initializer])
        if self._read_unset and self._first is None:
            remedy = (
                "Convert the SavedModel, or the .meta file beside its checkpoint, or freeze it."
            )
            raise InvalidModelError(f"the variable {self.name!r} has no value", remedy)

    def initialize(self, b: Builder) -> None:
        if (first := self.first_value(b)) is not None:
            b.add_all(AssignVariable(self._handle(b), first))


def _pattern(type: TensorType) -> list[int | None] | None:
    return None if type.shape is None else [d if isinstance(d, int) else None for d in type.shape]


def _fits(type: TensorType, declared: TensorType) -> bool:
    if type.shape is None or declared.shape is None:
        return True
    return len(type.shape) == len(declared.shape) and all(
        a == b or Symbol in (a.__class__, b.__class__)
        for a, b in zip(type.shape, declared.shape, strict=True)
    )


def _variable(x: ValueOrHandle) -> Variable:
    if isinstance(x, Value) and x.constant is not None:
        remedy = "If only training needs this, bind the flag, as in --const is_training=false."
        raise UnsupportedError("it writes a variable that has been frozen", remedy)
    if not isinstance(x, Variable):
        raise UnsupportedError("which variable this is cannot be told before the model runs")
    return x


@lowers("Variable", "VariableV2", "VarHandleOp")
def declare(
    b: Builder,
    *,
    op: str,
    node: str,
    resources: Resources,
    dtype: DType,
    shape: tuple[int, ...] | None,
    container: str,
    shared_name: str,
) -> Variable:
    variable = resources.find(Variable, node, container, shared_name)
    if variable.declared.dtype is DType.UNKNOWN:
        unknown = shape is None or (op == "Variable" and not shape)  # it cannot tell a scalar
        variable.declared = TensorType(dtype, None if unknown else open_dims(shape or ()))
        variable.node, variable.is_reference = node, op != "VarHandleOp"
    return variable


@lowers("RestoreV2")
def restore(
    b: Builder, prefix: Value, keys: Value, specs: Value, *, resources: Resources
) -> list[CheckpointTensor]:
    names, parts = keys.array, specs.array
    if names is None or parts is None or not resources.initializing:
        raise UnsupportedError("a .tflite cannot read a checkpoint while it runs")
    if names.size != parts.size:
        raise InvalidModelError(f"it restores {names.size} tensors, but has {parts.size} slices")
    return [CheckpointTensor(resources, *pair) for pair in zip(names.flat, parts.flat, strict=True)]


@lowers("Restore", "RestoreSlice")
def restore_one(
    b: Builder, prefix: Value, key: Value, *spec: Value, resources: Resources
) -> CheckpointTensor:
    if key.type.static_shape not in ((), (1,)):
        raise InvalidModelError(f"it restores one tensor, but its name is {key.type}")
    whole = b.constant(b"", DType.STRING)
    return restore(b, prefix, key, spec[0] if spec else whole, resources=resources)[0]


@lowers("ReadVariableOp", handles=True)
def read(b: Builder, variable: ValueOrHandle) -> Value:
    # Freezing may leave a read of what has become a constant.
    if isinstance(variable, Value) and variable.constant is not None:
        return variable
    return _variable(variable).load(b)


@lowers("VariableShape", handles=True)
def variable_shape(b: Builder, variable: ValueOrHandle, *, out_type: DType) -> Value:
    return b.cast(b.shape_of(read(b, variable)), out_type)


@lowers("VarIsInitializedOp", "IsVariableInitialized", handles=True)
def is_initialized(b: Builder, variable: ValueOrHandle, *, resources: Resources) -> Value:
    known = _variable(variable).first_value(b) is not None
    if not (known or resources.initializing):
        raise UnsupportedError("a .tflite cannot tell whether a variable has been set")
    return b.constant(known)


@lowers("DisableCopyOnRead", handles=True)
def disable_copy_on_read(b: Builder, variable: ValueOrHandle) -> None:
    """It changes only how TensorFlow holds the value."""


@lowers("ResourceGather", handles=True)
def gather(
    b: Builder, variable: ValueOrHandle, indices: ValueOrHandle, *, batch_dims: int
) -> Value:
    from tucano.frontends.tensorflow.lower import indexing

    positions = as_value(b, indices)
    axis = batch_dims + positions.rank if batch_dims < 0 else batch_dims
    return indexing.gather(b, read(b, variable), positions, b.constant(axis), batch_dims=axis)


@lowers("ResourceGatherNd", handles=True)
def gather_nd(b: Builder, variable: ValueOrHandle, indices: ValueOrHandle) -> Value:
    from tucano.lib import indexing

    return indexing.gather_nd(b, read(b, variable), as_value(b, indices))


@lowers("Assign", "AssignVariableOp", handles=True)
def assign(
    b: Builder, variable: ValueOrHandle, value: ValueOrHandle, *, op: str, validate_shape: bool
) -> list[ValueOrHandle]:
    _variable(variable).store(b, value, reshapes=op == "Assign" and not validate_shape)
    return [variable] if op == "Assign" else []


def _updates(change: Callable[..., Value], on_reference: str, on_resource: str) -> None:
    """Register the two ops that replace a variable's value by `change(b, value, *operands)`."""

    def update(
        b: Builder, handle: ValueOrHandle, *operands: ValueOrHandle, op: str
    ) -> list[ValueOrHandle]:
        variable = _variable(handle)
        values = [as_value(b, operand) for operand in operands]
        old = variable.load(b)
        new = change(b, old, *values)
        new.type = new.type.refined(old.type)
        variable.store(b, new)
        return [variable] if op == on_reference else []

    lowers(on_reference, on_resource, handles=True)(update)


def _rows(b: Builder, old: Value, indices: Value, updates: Value) -> tuple[Value, Value]:
    """The indices as a vector, and one row of updates for each."""
    flat = b.reshape(b.cast(indices, DType.INT32), [-1])
    sizes = [b.dim(flat, 0), *b.dims(old)[1:]]
    return flat, b.reshape(updates, sizes) if updates.rank else b.broadcast_to(updates, sizes)


def _scatter_update(b: Builder, old: Value, indices: Value, updates: Value) -> Value:
    from tucano.lib.scatter import overwrite_rows

    return overwrite_rows(b, old, *_rows(b, old, indices, updates))


def _scatter(segments: Any, combine: Callable[[Builder, Value, Value], Value]) -> Any:
    def scatter(b: Builder, old: Value, indices: Value, updates: Value) -> Value:
        flat, rows = _rows(b, old, indices, updates)
        if segments is UnsortedSegmentProd and combine is _divide and not old.dtype.is_float:
            raise UnsupportedError("dividing integers one by one cannot be done at once")
        gathered = b.add(segments(rows, flat, b.scalar(b.dim(old, 0))))
        if segments in (UnsortedSegmentSum, UnsortedSegmentProd):
            return combine(b, old, gathered)
        # An empty segment gives the largest finite number, which would replace an infinity.
        hits = b.add(UnsortedSegmentSum(b.full_like(flat, 1), flat, b.scalar(b.dim(old, 0))))
        touched = b.reshape(hits > 0, [-1] + [1] * (old.rank - 1))
        return b.select(touched, combine(b, old, gathered), old)

    return scatter


def _scatter_nd(kind: str, b: Builder, old: Value, indices: Value, updates: Value) -> Value:
    from tucano.lib import scatter

    if kind == "Update":
        return scatter.scatter_update(b, old, indices, updates)
    if kind == "Add":
        return scatter.scatter_add(b, old, indices, updates)
    if kind == "Sub":
        return old - scatter.scattered_sums(b, old, indices, updates)
    return scatter.scatter_extreme(b, old, indices, updates, greatest=kind == "Max")


def _add(b: Builder, x: Value, y: Value) -> Value:
    return x + y


def _subtract(b: Builder, x: Value, y: Value) -> Value:
    return x - y


def _divide(b: Builder, x: Value, y: Value) -> Value:
    return x / y


_updates(_add, "AssignAdd", "AssignAddVariableOp")
_updates(_subtract, "AssignSub", "AssignSubVariableOp")
for _name, _change in {
    "Update": _scatter_update,
    "Add": _scatter(UnsortedSegmentSum, _add),
    "Sub": _scatter(UnsortedSegmentSum, _subtract),
    "Mul": _scatter(UnsortedSegmentProd, lambda b, x, y: x * y),
    "Div": _scatter(UnsortedSegmentProd, _divide),
    "Min": _scatter(UnsortedSegmentMin, Builder.minimum),
    "Max": _scatter(UnsortedSegmentMax, Builder.maximum),
}.items():
    _updates(_change, f"Scatter{_name}", f"ResourceScatter{_name}")
for _name in ("Update", "Add", "Sub", "Min", "Max"):
    _updates(
        partial(_scatter_nd, _name),
        f"ScatterNd{_name}",
        f"ResourceScatterNd{_name}",
    )


@lowers("StridedSliceAssign", "ResourceStridedSliceAssign", handles=True)
def assign_slice(
    b: Builder,
    handle: ValueOrHandle,
    *operands: ValueOrHandle,
    op: str,
    begin_mask: int,
    end_mask: int,
    ellipsis_mask: int,
    new_axis_mask: int,
    shrink_axis_mask: int,
) -> list[ValueOrHandle]:
    from tucano.frontends.tensorflow.lower.scatter import update_slice

    variable = _variable(handle)
    new = update_slice(
        b,
        variable.load(b),
        *(as_value(b, operand) for operand in operands),
        begin_mask=begin_mask,
        end_mask=end_mask,
        ellipsis_mask=ellipsis_mask,
        new_axis_mask=new_axis_mask,
        shrink_axis_mask=shrink_axis_mask,
    )
    variable.store(b, new)
    return [variable] if op == "StridedSliceAssign" else []
