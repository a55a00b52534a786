"""An OpHint in a graph: `Identity` nodes on what enters and leaves a region, grouped by a uuid."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from tucano.errors import InvalidModelError
from tucano.formats.tensorflow.graph import Node
from tucano.frontends.tensorflow.hints import UUID
from tucano.ir import DType, Tensor

NAME = "_tflite_function_name"
INPUT_INDEX = "_tflite_function_input_index"
OUTPUT_INDEX = "_tflite_function_output_index"
SORT_INDEX = "_tflite_function_sort_index"
AGGREGATE = "_tflite_function_aggregate"
LEVEL = "_tflite_ophint_level"
CHILDREN = "_tflite_children_ophint_inputs_mapping"
OPTION_PREFIX = "_tflite_attr_"

AGGREGATES = {"first": slice(1), "last": slice(-1, None), "stack": slice(None)}
# The fields of each list in a parent's mapping.
LINKS = {
    "parent_first_child_input": ("parent_ophint_input_index", "first_child_ophint_input_index"),
    "internal_children_input_output": ("child_input_index", "child_output_index"),
    "parent_last_child_output": ("parent_output_index", "child_output_index"),
}
MOST_OPERANDS = 1024
_REMEDY = "Mark the region again with OpHint."


class Operand(NamedTuple):
    """The marks at one position of the op: one, or those that are stacked into one tensor."""

    marks: Sequence[Node]
    stacked: bool


class Hint(NamedTuple):
    name: str
    uuid: str
    level: int
    # By position, in ascending order.
    inputs: Mapping[int, Operand]
    outputs: Mapping[int, Operand]
    # Also those that `first` and `last` pass over.
    marks: Sequence[Node]

    @property
    def input_marks(self) -> list[Node]:
        return [mark for operand in self.inputs.values() for mark in operand.marks]

    @property
    def output_marks(self) -> list[Node]:
        return [mark for operand in self.outputs.values() for mark in operand.marks]

    @property
    def options(self) -> dict[str, Any]:
        """The keyword arguments that its author gave."""
        return {
            name.removeprefix(OPTION_PREFIX): _option(mark.attributes[name])
            for mark in self.output_marks[:1]
            for name in mark.attributes
            if name.startswith(OPTION_PREFIX)
        }


def _option(value: Any) -> Any:
    if not isinstance(value, Tensor) or len(value.shape) > 1:
        return value
    array = value.numpy()
    if value.dtype is not DType.STRING:
        return array.tolist()
    texts = [item.decode(errors="surrogateescape") for item in array.ravel()]
    return texts if value.shape else texts[0]


def is_mark(node: Node) -> bool:
    return node.op == "Identity" and bool(node.attributes.get(UUID))


def unmarked(mark: Node) -> Node:
    attributes = {name: mark.attributes[name] for name in ("T",) if name in mark.attributes}
    return mark._replace(attributes=attributes)


def find_hints(nodes: Mapping[str, Node]) -> list[Hint]:
    groups: dict[str, list[Node]] = defaultdict(list)
    for node in filter(is_mark, nodes.values()):
        groups[_attribute(node, UUID, str)].append(node)
    return [_hint(marks) for group in groups.values() for marks in _instances(group, nodes)]


def _attribute(mark: Node, name: str, kind: type, default: Any = None) -> Any:
    if not isinstance(value := mark.attributes.get(name, default), kind):
        raise InvalidModelError(f"this OpHint mark has no valid {name}", _REMEDY, node=mark.name)
    return value


def _place(mark: Node) -> tuple[str, int, int]:
    """Its side, its position there, and its place in an aggregate or else -1."""
    side = INPUT_INDEX if INPUT_INDEX in mark.attributes else OUTPUT_INDEX
    if not 0 <= (index := _attribute(mark, side, int)) < MOST_OPERANDS or len(mark.inputs) != 1:
        raise InvalidModelError(f"this OpHint mark has no valid {side}", _REMEDY, node=mark.name)
    return side, index, _attribute(mark, SORT_INDEX, int, -1)


def _instances(marks: list[Node], nodes: Mapping[str, Node]) -> Iterable[list[Node]]:
    """Inlining a function twice repeats its marks, uuid and all. The copies share no node."""
    if len(set(map(_place, marks))) == len(marks):
        return [marks]
    entries = {mark.name for mark in marks if INPUT_INDEX in mark.attributes}
    groups: list[set[str]] = []
    for mark in marks:
        if mark.name not in entries:
            group, pending = {mark.name}, [mark]
            for node in pending:
                sources = {name for name, _ in node.inputs if name in nodes} - group
                group |= {name for name in sources if nodes[name].op != "Const"}
                pending += [nodes[name] for name in sources - entries]
            group = group.union(*(other for other in groups if other & group))
            groups = [other for other in groups if not other & group] + [group]
    return [[mark for mark in marks if mark.name in group] for group in groups]


def _hint(marks: list[Node]) -> Hint:
    sides: dict[str, dict[int, list[Node]]] = {INPUT_INDEX: {}, OUTPUT_INDEX: {}}
    places: set[tuple[str, int, int]] = set()
    for mark in sorted(marks, key=_place):
        if (place := _place(mark)) in places:
            cause = f"two marks of an OpHint have the index {place[1]}"
            raise InvalidModelError(cause, _REMEDY, node=mark.name)
        places.add(place)
        sides[place[0]].setdefault(place[1], []).append(mark)
    inputs, outputs = ({i: _operand(at) for i, at in side.items()} for side in sides.values())
    name, level = _attribute(marks[0], NAME, str), _attribute(marks[0], LEVEL, int, 1)
    return Hint(name, marks[0].attributes[UUID], max(level, 1), inputs, outputs, marks)


def _operand(marks: list[Node]) -> Operand:
    if _place(marks[-1])[2] < 0:
        return Operand(marks, stacked=False)
    if (aggregate := _attribute(marks[0], AGGREGATE, str)) not in AGGREGATES:
        raise InvalidModelError(f"there is no aggregate {aggregate!r}", _REMEDY, node=marks[0].name)
    return Operand(marks[AGGREGATES[aggregate]], stacked=aggregate == "stack")


def is_mapping_of_children(mapping: Any) -> bool:
    def are_links(links: Any, fields: Sequence[str]) -> bool:
        return isinstance(links, list | tuple) and all(
            isinstance(link, dict) and all(isinstance(link.get(field), int) for field in fields)
            for link in links
        )

    return isinstance(mapping, dict) and all(
        are_links(mapping.get(key), fields) for key, fields in LINKS.items()
    )
