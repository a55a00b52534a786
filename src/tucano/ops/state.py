"""Ops that are no pure functions: variables, hash tables and random numbers."""

from __future__ import annotations

from tucano.ir import DType, Effect, Index, Op, Symbol, TensorType, Value
from tucano.ops.shape import shape_from


class StateTensor(Op):
    """The state of a recurrent op, which updates it in place: a variable tensor in a .tflite.

    It starts at zero: once if `persistent`, else on every invocation.
    """

    type: TensorType
    persistent: bool = True

    effect = Effect.READS

    def infer(self) -> TensorType:
        return self.type


class VarHandle(Op, builtin="VAR_HANDLE", options="VarHandleOptions"):
    """The two names identify the variable in every graph of the model."""

    shared_name: str
    container: str = ""

    def infer(self) -> TensorType:
        return TensorType(DType.RESOURCE, ())


class ReadVariable(Op, builtin="READ_VARIABLE", options="ReadVariableOptions"):
    """The present value of the variable of a `VarHandle`, which is of `type`."""

    handle: Value
    type: TensorType

    effect = Effect.READS

    def infer(self) -> TensorType:
        return self.type.refreshed()


class AssignVariable(Op, builtin="ASSIGN_VARIABLE", options="AssignVariableOptions"):
    """Stores `x` in the variable of a `VarHandle`. It has no result."""

    handle: Value
    x: Value

    effect = Effect.WRITES

    def infer(self) -> list[TensorType]:
        return []


class Hashtable(Op, builtin="HASHTABLE", options="HashtableOptions"):
    """The kernel maps int64 to string, or string to int64."""

    table_id: int
    key_dtype: DType
    value_dtype: DType

    def infer(self) -> TensorType:
        return TensorType(DType.RESOURCE, (1,))


class HashtableImport(Op, builtin="HASHTABLE_IMPORT", options="HashtableImportOptions"):
    """Only the first import into a table counts."""

    table: Value
    keys: Value
    values: Value

    effect = Effect.WRITES

    def infer(self) -> list[TensorType]:
        return []


class HashtableFind(Op, builtin="HASHTABLE_FIND", options="HashtableFindOptions"):
    """The value of each key, or `default` for one that the table lacks."""

    table: Value
    keys: Value
    default: Value

    effect = Effect.READS

    def infer(self) -> TensorType:
        return self.keys.type.with_dtype(self.default.dtype)


class HashtableSize(Op, builtin="HASHTABLE_SIZE", options="HashtableSizeOptions"):
    """The number of keys in the table."""

    table: Value

    effect = Effect.READS

    def infer(self) -> TensorType:
        return TensorType(DType.INT64, (1,))


class Random(Op):
    """Floats of a given shape, drawn anew on each invocation."""

    shape: Index
    seed: int = 0
    seed2: int = 0

    effect = Effect.READS

    def infer(self) -> TensorType:
        return TensorType(DType.FLOAT32, shape_from(self.shape))


class RandomUniform(Random, builtin="RANDOM_UNIFORM", options="RandomOptions"):
    """In [0, 1)."""


class RandomStandardNormal(Random, builtin="RANDOM_STANDARD_NORMAL", options="RandomOptions"):
    """With a mean of 0 and a variance of 1."""


class Multinomial(Op, builtin="MULTINOMIAL", options="RandomOptions"):
    """`count` samples for each row of logits."""

    x: Value
    count: Index
    seed: int = 0
    seed2: int = 0
    dtype: DType = DType.INT64

    effect = Effect.READS

    def infer(self) -> TensorType:
        return TensorType(self.dtype, (self.x.dims(2)[0], (self.count.elements or [Symbol()])[0]))
