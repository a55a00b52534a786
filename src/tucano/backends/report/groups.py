"""Folds a graph into nested groups: by name scope, and into stretches where that leaves too many.

No path leaves a group and comes back, so the graph has no cycle whichever groups are closed.
"""

from __future__ import annotations

import heapq
import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate, pairwise
from operator import itemgetter
from typing import NamedTuple

# A level of this many fits a screen and can still be read.
MOST_CHILDREN = 20
_MOST_STRETCHES, _SHORTEST_STRETCH = 10, 8
_FEWEST_IN_SCOPE = 3
_DEEPEST_SCOPE = 16
_MOST_ENDS = 8
# A scope with more than this share of a level would only be one more click.
_WHOLE_LEVEL = 0.7


class Item(NamedTuple):
    """A group, or without children one node. `nodes` are all that it holds."""

    name: str
    nodes: list[int]
    children: list[Item]


def fold(
    names: Sequence[str], sources: Sequence[Sequence[int]], inputs: int, outputs: int
) -> list[Item]:
    """The top level. Like every level, it lists an item after all that it reads from.

    The nodes are in such an order too, and start and end with so many inputs and outputs.
    `sources` has the nodes that each reads.
    """
    folder, count = _Folder(names, sources), len(names)
    if count <= MOST_CHILDREN:
        return [folder.leaf(node) for node in range(count)]
    # An op on constants alone belongs with its first reader, wherever the file has it.
    readers = {x: node for node in reversed(range(count)) for x in sources[node]}
    operators = sorted(
        range(inputs, count - outputs),
        key=lambda node: node if sources[node] else readers.get(node, count) - 0.5,
    )
    return [
        *folder.ends("inputs", range(inputs)),
        *folder.stretches(folder.scopes(operators)),
        *folder.ends("outputs", range(count - outputs, count)),
    ]


class _Folder:
    def __init__(self, names: Sequence[str], sources: Sequence[Sequence[int]]) -> None:
        # TensorFlow's converter joins the names of fused nodes with semicolons.
        self._paths = [x.partition(";")[0].strip("/").split("/", _DEEPEST_SCOPE) for x in names]
        self._sources = sources
        # How many parts of each name the groups so far have used.
        self._depths = [0] * len(names)

    def leaf(self, node: int) -> Item:
        return Item(self._paths[node][-1], [node], [])

    def ends(self, name: str, nodes: range) -> list[Item]:
        leaves = [self.leaf(node) for node in nodes]
        if len(leaves) <= _MOST_ENDS:
            return leaves
        return [Item(name, list(nodes), self.stretches(leaves))]

    def scopes(self, members: list[int]) -> list[Item]:
        """The items that these nodes make by the next part of their names."""
        scope = self._next_scopes(members)
        items = []
        for key, nodes in self._runs(members, scope):
            if isinstance(key, int):
                items.append(self.leaf(key))
            elif len(nodes) < _FEWEST_IN_SCOPE:
                items += [Item(key, [node], []) for node in nodes]
            else:
                self._enter(nodes)
                items.append(Item(key, nodes, self.stretches(self.scopes(nodes))))
        return items

    def _enter(self, nodes: Iterable[int]) -> None:
        for node in nodes:
            self._depths[node] += 1

    def _next_scopes(self, members: list[int]) -> dict[int, str | int]:
        """A whole name is a scope too, for the ops that one source node became.

        A node whose name is used up stands for a scope of its own.
        """
        paths, depths = self._paths, self._depths
        while True:
            scope: dict[int, str | int] = {
                x: paths[x][depths[x]] if depths[x] < len(paths[x]) else x for x in members
            }
            commonest, count = max(
                Counter(scope.values()).items(), key=itemgetter(1), default=(0, 0)
            )
            if isinstance(commonest, int) or count <= _WHOLE_LEVEL * len(members):
                return scope
            self._enter(node for node in members if scope[node] == commonest)

    def _runs(
        self, members: list[int], scope: dict[int, str | int]
    ) -> Iterator[tuple[str | int, list[int]]]:
        """Each scope with its nodes. It comes in several runs only if it has to wait for itself."""
        first = {scope[node]: place for place, node in reversed(list(enumerate(members)))}
        readers: dict[int, list[int]] = defaultdict(list)
        waiting: Counter[int] = Counter()
        foreign: Counter[str | int] = Counter()
        for node in members:
            for source in self._sources[node]:
                if source in scope:
                    readers[source].append(node)
                    waiting[node] += 1
                    foreign[scope[node]] += scope[source] != scope[node]
        ready: dict[str | int, list[int]] = defaultdict(list)
        for node in members:
            if not waiting[node]:
                ready[scope[node]].append(node)
        whole = sorted(place for key, place in first.items() if not foreign[key])
        done: set[int] = set()
        rest = (node for node in members if node not in done)
        while len(done) < len(members):
            key = scope[members[heapq.heappop(whole)] if whole else next(rest)]
            run = ready[key]
            for node in run:
                for reader in readers[node]:
                    other = scope[reader]
                    waiting[reader] -= 1
                    if not waiting[reader]:
                        ready[other].append(reader)
                    if other != key:
                        foreign[other] -= 1
                        if not foreign[other]:
                            heapq.heappush(whole, first[other])
            del ready[key]
            done.update(run)
            yield key, sorted(run)

    def stretches(self, items: list[Item]) -> list[Item]:
        """At most `MOST_CHILDREN` groups of consecutive items, cut where the fewest edges cross."""
        if len(items) <= MOST_CHILDREN:
            return items
        count = min(_MOST_STRETCHES, math.ceil(len(items) / _SHORTEST_STRETCH))
        length, crossing = len(items) / count, self._crossing(items)

        def cut_near(place: int) -> int:
            near = range(place - int(length / 3), place + int(length / 3) + 1)
            return min(near, key=lambda cut: (crossing[cut], abs(cut - place)))

        cuts = [0, *(cut_near(round(i * length)) for i in range(1, count)), len(items)]
        return [
            Item(
                " … ".join(dict.fromkeys([items[start].name, items[end - 1].name])),
                [node for item in items[start:end] for node in item.nodes],
                self.stretches(items[start:end]),
            )
            for start, end in pairwise(cuts)
        ]

    def _crossing(self, items: list[Item]) -> list[int]:
        """How many edges between the items a cut ahead of each would cross."""
        places = {node: i for i, item in enumerate(items) for node in item.nodes}
        changes = [0] * (len(items) + 1)
        for node, place in places.items():
            for source in self._sources[node]:
                changes[places.get(source, place) + 1] += 1
                changes[place + 1] -= 1
        return list(accumulate(changes))
