"""The tensors that a body gets while a model is converted."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from tucano.composite.calls import call_op, running_engine
from tucano.composite.dtypes import DataType, Shape
from tucano.errors import UnsupportedError, UsageError
from tucano.frontends.tensorflow.lower.registry import ValueOrHandle, as_value
from tucano.frontends.tensorflow.lower.resources import Resource
from tucano.ir import DType, Symbol, TensorType, UnknownRankError
from tucano.ops import Builder


def is_of_tensorflow(x: Any) -> bool:
    """Whether it is a tensor or a variable of TensorFlow's or Keras's. It imports neither."""
    return hasattr(x, "__tf_tensor__") or hasattr(x, "read_value")


def wrap(b: Builder, x: ValueOrHandle) -> SymbolicTensor:
    """A v1 variable is read, once. Other handles are for the ops that take them."""
    try:
        value = as_value(b, x)
    except UnsupportedError:
        dtype = DType.RESOURCE if isinstance(x, Resource) else DType.VARIANT
        return SymbolicTensor(b, x, TensorType(dtype, ()))
    return SymbolicTensor(b, value, value.type, None if x is value else x)


def unwrap(b: Builder, x: SymbolicTensor) -> ValueOrHandle:
    """What a tensor stands for in the graph that `b` builds."""
    if x.b is not b:
        raise _stale_tensor()
    if x.wrapped is None:
        raise UnsupportedError(f"{x.label} cannot be converted")
    return x.wrapped


def _stale_tensor() -> UsageError:
    return UsageError("this tensor belongs to another conversion", "Pass it as an input.")


def _call(op: str, **arguments: Any) -> Any:
    if (engine := running_engine()) is None:
        raise _stale_tensor()
    return call_op(engine, op, arguments)


def _unary(op: str) -> Any:
    return lambda x: _call(op, x=x)


def _binary(op: str, first: str = "x", second: str = "y") -> Any:
    return lambda x, y: _call(op, **{first: x, second: y})


def _both_ways(op: str, first: str = "x", second: str = "y") -> tuple[Any, Any]:
    return _binary(op, first, second), _binary(op, second, first)


class SymbolicTensor:
    """It has a dtype and a shape, but no values yet. Its operators are those of TensorFlow's."""

    __array_ufunc__ = None  # `array * tensor` is ours, not NumPy's
    __hash__ = object.__hash__

    def __init__(
        self,
        b: Builder,
        wrapped: ValueOrHandle | None,
        type: TensorType,
        variable: ValueOrHandle | None = None,
        label: str = "",
    ) -> None:
        self.b = b
        self.wrapped = wrapped
        self.type = type
        # The v1 variable that it was read from.
        self.variable = variable
        self.label = label

    @property
    def dtype(self) -> DataType:
        return DataType(self.type.dtype)

    @property
    def shape(self) -> Shape:
        if (shape := self.type.shape) is None:
            raise UnknownRankError
        return Shape(None if isinstance(size, Symbol) else int(size) for size in shape)

    def get_shape(self) -> Shape:
        return self.shape

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def __repr__(self) -> str:
        return f"<tensor {self.type}>"

    def _no_value(self, *_: object, **__: object) -> Any:
        remedy = "Decide by attributes and shapes, or compute with ops such as raw_ops.SelectV2."
        raise UsageError("a tensor has no value until the model runs", remedy)

    __bool__ = __int__ = __float__ = __array__ = numpy = _no_value

    def __len__(self) -> int:
        if not self.shape or (length := self.shape[0]) is None:
            raise UsageError(f"a tensor of {self.type} has no known length")
        return int(length)

    def __iter__(self) -> Iterator[SymbolicTensor]:
        yield from _call("Unpack", value=self, num=len(self))

    def __getitem__(self, key: Any) -> SymbolicTensor:
        b = self.b

        def plain(item: Any) -> Any:
            if isinstance(item, slice):
                return slice(*map(plain, (item.start, item.stop, item.step)))
            if isinstance(item, SymbolicTensor) and not item.shape and item.dtype.is_integer:
                return b.scalar(as_value(b, unwrap(b, item)))
            if item is None or item is ...:
                return item
            if isinstance(item, bool) or not hasattr(item, "__index__"):
                raise UsageError(f"{item!r:.60} is no index", "Use raw_ops.GatherV2.")
            return item.__index__()

        items = tuple(map(plain, key if isinstance(key, tuple) else (key,)))
        return wrap(b, b.index(as_value(b, unwrap(b, self)), items))

    def __truediv__(self, other: Any) -> Any:
        return _divide(self, other, self.type)

    def __rtruediv__(self, other: Any) -> Any:
        return _divide(other, self, self.type)

    __add__, __radd__ = _both_ways("AddV2")
    __sub__, __rsub__ = _both_ways("Sub")
    __mul__, __rmul__ = _both_ways("Mul")
    __floordiv__, __rfloordiv__ = _both_ways("FloorDiv")
    __mod__, __rmod__ = _both_ways("FloorMod")
    __pow__, __rpow__ = _both_ways("Pow")
    __matmul__, __rmatmul__ = _both_ways("BatchMatMulV2")
    __and__, __rand__ = _both_ways("LogicalAnd")
    __or__, __ror__ = _both_ways("LogicalOr")
    __lt__, __le__ = _binary("Less"), _binary("LessEqual")
    __gt__, __ge__ = _binary("Greater"), _binary("GreaterEqual")
    __neg__, __abs__, __invert__ = _unary("Neg"), _unary("Abs"), _unary("LogicalNot")

    def __eq__(self, other: Any) -> Any:
        return other is not None and _call("Equal", x=self, y=other)

    def __ne__(self, other: Any) -> Any:
        return other is None or _call("NotEqual", x=self, y=other)


def _divide(x: Any, y: Any, type: TensorType) -> Any:
    if type.dtype.is_integer:
        raise UsageError(f"/ on {type.dtype} is not supported", "Use //, or raw_ops.Cast first.")
    return _call("RealDiv", x=x, y=y)
