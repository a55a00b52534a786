"""A model's architecture: its layers, and the calls that connect them."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

from tucano.errors import InvalidModelError
from tucano.ir import Value

if TYPE_CHECKING:
    from tucano.composite import Composite

Shape: TypeAlias = tuple[int | None, ...]
_MISFITS = ArithmeticError, AttributeError, LookupError, RecursionError, TypeError, ValueError
MODELS = ("Functional", "Model", "Sequential", "Pipeline")


class Source(NamedTuple):
    """An output of a call of a layer. Keras 3 also records its shape and dtype."""

    layer: str
    call: int
    output: int
    shape: Shape | None = None
    dtype: str | None = None


class Arguments(NamedTuple):
    """Literals, arrays and `Source`s, in lists, dicts and slices."""

    positional: list[Any]
    named: dict[str, Any]


class Layer:
    """A layer, a model, a cell, or a node of `keras.ops`."""

    def __init__(self, kind: str, name: str, module: str, config: dict[str, Any]) -> None:
        self.kind = kind
        self.name = name
        self.module = module
        self.config = config
        # What shows that its class is not Keras's own, if anything does.
        self.origin = ""
        # The user's definition, which takes its place.
        self.composite: Composite | None = None
        # The shape of the input that it was built for, where the file has that.
        self.built_for: Shape | None = None
        # The layers inside it, by the attribute that Keras keeps them in.
        self.parts: dict[str, list[Layer]] = {}
        # Of a Functional model.
        self.calls: dict[str, list[Arguments]] = {}
        self.inputs: Any = None
        self.outputs: Any = None
        self.weights: dict[str, Value] = {}

    @property
    def is_foreign(self) -> bool:
        return bool(self.origin)

    @property
    def is_op(self) -> bool:
        return self.module.startswith(("keras.src.ops", "keras.ops", "keras.src.activations"))

    @property
    def is_model(self) -> bool:
        return self.kind in MODELS and "layers" in self.parts and not self.is_foreign

    @property
    def is_sequential(self) -> bool:
        return self.is_model and self.kind in ("Sequential", "Pipeline")

    @property
    def children(self) -> list[Layer]:
        return [child for part in self.parts.values() for child in part]

    def walk(self) -> Iterator[Layer]:
        yield self
        for child in self.children:
            yield from child.walk()


def leaves(structure: Any) -> Iterator[Any]:
    """In the order in which Keras flattens: dicts by key."""
    if isinstance(structure, dict):
        structure = [structure[key] for key in sorted(structure)]
    elif isinstance(structure, slice):
        structure = [structure.start, structure.stop, structure.step]
    if isinstance(structure, list):
        for item in structure:
            yield from leaves(item)
    else:
        yield structure


def mapped(function: Callable[[Any], Any], structure: Any) -> Any:
    if isinstance(structure, dict):
        return {key: mapped(function, item) for key, item in structure.items()}
    if isinstance(structure, slice):
        return slice(*mapped(function, [structure.start, structure.stop, structure.step]))
    if isinstance(structure, list):
        return [mapped(function, item) for item in structure]
    return function(structure)


def sources(structure: Any) -> list[Source]:
    parts = list(structure) if isinstance(structure, Arguments) else structure
    return [leaf for leaf in leaves(parts) if isinstance(leaf, Source)]


def entries_in(config: Any) -> Iterator[dict[str, Any]]:
    """Every object in some JSON that names a class."""
    pending = [config]
    while pending:
        if isinstance(item := pending.pop(), list):
            pending += item
        elif isinstance(item, dict):
            pending += (inner for key, inner in item.items() if key != "compile_config")
            if "class_name" in item:
                yield item


@contextmanager
def trusting_the_configuration() -> Iterator[None]:
    """For walking through its JSON, where any value may be of any type. Not for building ops."""
    try:
        yield
    except _MISFITS as error:
        cause = f"the model's configuration is damaged ({type(error).__name__}: {error})"
        raise InvalidModelError(cause, "Save or download it again.") from error
