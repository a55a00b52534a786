"""SSA values."""

from __future__ import annotations

from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, Protocol, TypeAlias

import numpy as np

from tucano.errors import GIVE_SHAPES, InvalidModelError, UnsupportedError
from tucano.ir.dims import Dim, Shape, Symbol, fresh_dims
from tucano.ir.dtypes import Array, DType
from tucano.ir.tensor import SplatTensor, Tensor
from tucano.ir.types import TensorType

if TYPE_CHECKING:
    from tucano.ir.graph import Graph
    from tucano.ir.op import Op

# Shapes and paddings are no longer than this.
LONGEST_PARTIAL = 16


class UnknownRankError(UnsupportedError):
    """Raised by `Value.shape`. An op's `infer` may let it pass, to get `infer_unranked`."""

    def __init__(self) -> None:
        super().__init__("the rank of an operand is unknown", GIVE_SHAPES)


class Operators(Protocol):
    """What a builder does for Python's operators on values."""

    def operate(self, symbol: str, *xs: Operand) -> Value: ...
    def index(self, x: Value, key: Any) -> Value: ...


# The builder that Python's operators add their ops to.
active_builder: ContextVar[Operators] = ContextVar("active_builder")


def _operator(symbol: str, *, reflected: bool = False) -> Any:
    def apply(x: Value, y: Operand) -> Value:
        builder = active_builder.get()
        return builder.operate(symbol, y, x) if reflected else builder.operate(symbol, x, y)

    return apply


class Value:
    """An op's result, a graph's input, or a constant. Constants belong to no graph.

    Inside `with builder:`, arithmetic, ordering, `&`, `|`, `~` and slicing add ops.
    `==` is always identity.
    """

    __slots__ = ("constant", "graph", "name", "partial", "producer", "type", "uses")
    __array_ufunc__ = None  # `array * value` is ours, not NumPy's

    def __init__(
        self,
        type: TensorType,
        name: str = "",
        *,
        graph: Graph | None = None,
        producer: Op | None = None,
        constant: Tensor | None = None,
    ) -> None:
        self.type = type
        self.name = name
        self.graph = graph
        self.producer = producer
        self.constant = constant
        # For a small integer tensor, an object array of ints and symbols.
        self.partial: Array | None = None
        # An ordered set of (user, operand position).
        self.uses: dict[tuple[Op, int], None] = {}

    @property
    def dtype(self) -> DType:
        return self.type.dtype

    @property
    def shape(self) -> Shape:
        """The shape, for code that cannot go on without a rank."""
        if (shape := self.type.shape) is None:
            raise UnknownRankError
        return shape

    @property
    def rank(self) -> int:
        """Raises UnknownRankError if only the run knows it."""
        return len(self.shape)

    def dims(self, rank: int) -> Shape:
        """The shape of a value that must have this rank."""
        if (shape := self.type.shape) is None:
            return fresh_dims(rank)
        if len(shape) != rank:
            cause = f"expected a tensor of rank {rank}, got {self.type}"
            raise InvalidModelError(cause, "Check the input shapes.")
        return shape

    @property
    def is_sparse(self) -> bool:
        """Whether it is a constant that a file stores sparsely."""
        return self.constant is not None and self.constant.is_sparse

    @property
    def array(self) -> Array | None:
        """A constant's data. This loads it: for weights, build ops and let them fold lazily."""
        return None if self.constant is None else self.constant.numpy()

    @property
    def ints(self) -> list[int] | None:
        """An integer constant's elements, flattened."""
        return None if self.constant is None else self.constant.numpy().ravel().tolist()

    @property
    def uniform(self) -> Any:
        """The one number that fills an unquantized constant, or None."""
        tensor = self.constant
        if tensor is None or self.type.quantization or not tensor.size:
            return None
        if isinstance(tensor, SplatTensor):
            return tensor.element.item()
        if tensor.size > 1 << 16:
            return None
        array = tensor.numpy()
        first = array.item(0)
        same = tensor.size == 1 or (first == array.item(-1) and (array == first).all())
        return first if same else None

    @property
    def elements(self) -> list[Dim] | None:
        """An integer tensor's elements, flattened, with symbols for the unknown ones."""
        if self.constant is not None:
            return list(self.ints or ())
        if self.partial is None:
            shape = self.type.static_shape
            if shape is None or (size := int(np.prod(shape))) > LONGEST_PARTIAL:
                return None
            unknowns = [Symbol(signed=True) for _ in range(size)]
            self.partial = np.array(unknowns, object).reshape(shape)
        return list(self.partial.flat)

    @property
    def users(self) -> list[Op]:
        """The ops that read it, each once. `Graph.end` is among them if it is an output."""
        return list(dict.fromkeys(user for user, _ in self.uses))

    @property
    def has_one_use(self) -> bool:
        """Whether it is read once. Being an output counts, and `x * x` counts twice."""
        return len(self.uses) == 1

    @property
    def label(self) -> str:
        """The name that a user would know this value by."""
        if self.name or self.producer is None:
            return self.name
        return self.producer.label

    def unshared(self) -> Value:
        """A constant like this one, with the same data and no uses yet."""
        return Value(self.type, self.name, constant=self.constant)

    def replace_uses(self, other: Value) -> None:
        """Make every user, and any output of the graph, read `other` instead."""
        for user, position in list(self.uses):
            user.set_input(position, other)

    def __repr__(self) -> str:
        return f"<{self.label or 'value'}: {self.type}>"

    def __neg__(self) -> Value:
        return active_builder.get().operate("neg", self)

    def __invert__(self) -> Value:
        return active_builder.get().operate("~", self)

    def __getitem__(self, key: Any) -> Value:
        return active_builder.get().index(self, key)

    # Without this, Python would iterate by indexing.
    __iter__ = None

    if TYPE_CHECKING:

        def _binary(self, other: Operand) -> Value: ...

        __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = _binary
        __truediv__ = __rtruediv__ = __floordiv__ = __rfloordiv__ = __mod__ = __rmod__ = _binary
        __lt__ = __le__ = __gt__ = __ge__ = __and__ = __or__ = _binary
    else:
        __add__ = __radd__ = _operator("+")
        __mul__ = __rmul__ = _operator("*")
        __sub__, __rsub__ = _operator("-"), _operator("-", reflected=True)
        __truediv__, __rtruediv__ = _operator("/"), _operator("/", reflected=True)
        __floordiv__ = _operator("//")
        __rfloordiv__ = _operator("//", reflected=True)
        __mod__, __rmod__ = _operator("%"), _operator("%", reflected=True)
        __lt__, __le__ = _operator("<"), _operator("<=")
        __gt__, __ge__ = _operator(">"), _operator(">=")
        __and__, __or__ = _operator("&"), _operator("|")


# A value, or a Python or NumPy literal that takes the dtype of the value beside it.
Operand: TypeAlias = Value | complex | Array | np.generic
# Declares an op's operand to hold sizes, axes or indices, and no data.
Index: TypeAlias = Value
