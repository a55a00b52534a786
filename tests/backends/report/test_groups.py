from hypothesis import given, settings
from hypothesis import strategies as st

from tucano.backends.report.groups import MOST_CHILDREN, fold


def chain(names):
    return fold(names, [[i - 1] if i else [] for i in range(len(names))], 0, 0)


def outline(items):
    return [(item.name, len(item.nodes)) for item in items]


def leaves(items):
    assert len(items) <= MOST_CHILDREN
    for item in items:
        inside = list(leaves(item.children)) if item.children else item.nodes
        assert sorted(inside) == sorted(item.nodes)
        yield from inside


def test_scopes_nest_and_one_around_everything_is_left_out():
    parts = [f"{half}/{i}" for half in ("attention", "mlp") for i in range(6)]
    first, second = chain([f"model/block{i}/{part}" for i in range(2) for part in parts])
    assert (first.name, second.name) == ("block0", "block1")
    assert outline(first.children) == [("attention", 6), ("mlp", 6)]


def test_branches_that_alternate_in_the_file_are_each_one_group():
    names = [f"{side}/{i}" for i in range(12) for side in ("left", "right")]
    sources = [[i - 2] if i > 1 else [] for i in range(24)]
    assert outline(fold(names, sources, 0, 0)) == [("left", 12), ("right", 12)]


def test_a_scope_that_is_left_and_entered_again_is_two_groups():
    names = [f"{scope}/{i}" for scope in "aba" for i in range(8)]
    assert outline(chain(names)) == [("a", 8), ("b", 8), ("a", 8)]


def test_the_ops_of_one_source_node_are_a_group():
    assert outline(chain(["fft"] * 12 + ["sort"] * 12)) == [("fft", 12), ("sort", 12)]


def test_a_long_chain_without_scopes_folds_into_stretches():
    items = chain([f"n{i}" for i in range(5000)])
    assert list(leaves(items)) == list(range(5000))
    assert items[0].name == "n0 … n499"


@settings(max_examples=40)
@given(st.integers(0, 150), st.randoms(use_true_random=True))
def test_every_node_is_held_once_and_after_its_sources(count, random):
    names = ["/".join(random.choices("abc", k=random.randrange(4))) for _ in range(count)]
    sources = [random.choices(range(i), k=random.randrange(3)) if i else [] for i in range(count)]
    order = list(leaves(fold(names, sources, 0, 0)))
    assert sorted(order) == list(range(count))
    assert all(order.index(x) < order.index(node) for node in order for x in sources[node])
