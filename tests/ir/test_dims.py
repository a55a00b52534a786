import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tucano.errors import InvalidModelError
from tucano.ir import Symbol
from tucano.ir.dims import broadcast

OPERATIONS = {
    "+": lambda a, b: a + b,
    "-": lambda a, b: a - b,
    "*": lambda a, b: a * b,
    "//": lambda a, b: a // b,
    "%": lambda a, b: a % b,
}


@settings(max_examples=300)
@given(
    st.lists(
        st.tuples(st.sampled_from(list(OPERATIONS)), st.integers(), st.integers()), max_size=8
    ),
    st.integers(1, 40),
    st.integers(1, 40),
)
def test_what_is_claimed_of_symbols_holds_for_any_sizes(steps, n, m):
    known = [(Symbol(), n), (Symbol(), m), (1, 1), (2, 2), (4, 4)]
    for name, i, j in steps:
        (a, x), (b, y) = known[i % len(known)], known[j % len(known)]
        if y or name not in "//%":
            known.append((OPERATIONS[name](a, b), OPERATIONS[name](x, y)))
    for dim, size in known:
        assert isinstance(dim, Symbol) or dim == size
        assert all(size == other_size for other, other_size in known if other == dim)


def test_unknowns_cancel():
    n, m = Symbol(), Symbol()
    assert (n * 12 * m) // (n * 4) == 3 * m
    assert (2 * n + 3) // 2 == n + 1
    assert (n + 5) - n == 5
    assert (n + 1) // 2 == (n + 1) // 2 != n // 2


def test_broadcasting():
    n, m = Symbol(), Symbol()
    assert broadcast((n, 1, 3), (5, m)) == (n, 5, 3)
    assert broadcast((n,), (m,))[0] not in (n, m)
    with pytest.raises(InvalidModelError, match="do not broadcast"):
        broadcast((2, 3), (4,))
