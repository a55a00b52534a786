"""The straight-line instructions of Python 3.6 to 3.13, under one set of names.

The marker that newer releases push beside a function is left out, so a call takes just the
function and its arguments from the stack.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from tucano.errors import UnsupportedError
from tucano.frontends.keras.lambdas.marshalled import Code, Layout

NOT_STRAIGHT = "it is not straight-line code of Python 3.6 to 3.13"


class Instruction(NamedTuple):
    """`argument` is a count, a name, a constant or an operator's symbol."""

    name: str
    argument: Any = None


class Dialect(NamedTuple):
    """The instructions of some releases of Python. A name of symbols is a binary operator's."""

    layouts: tuple[Layout, ...]
    opcodes: Mapping[int, str]
    # How many empty words follow an instruction.
    caches: Mapping[str, int]
    comparisons: Mapping[int, str]
    # How many bits of flags the index of a name has below it.
    flag_bits: Mapping[str, int]


def _opcodes(text: str) -> dict[int, str]:
    words = text.split()
    return dict(zip(map(int, words[::2]), words[1::2], strict=True))


def _comparisons(*arguments: int) -> dict[int, str]:
    return dict(zip(arguments, ("<", "<=", "==", "!=", ">", ">="), strict=True))


# 47 is no instruction: it is what Keras 2 on Windows makes of 92, a backslash.
_UP_TO_3_12 = """1 pop  9 nothing  11 negate  15 invert  25 index  47 unpack  83 return  92 unpack
    100 constant  102 tuple  103 list  106 attribute  107 compare  108 import  109 import_from
    116 global  124 load  125 store  133 slice  142 call_with_items  144 widen  145 append
    162 extend"""
_3_11_AND_3_12 = f"""{_UP_TO_3_12}  2 nothing  99 swap  120 copy  122 binary  137 load_cell
    149 nothing  151 resume  171 call  172 keywords"""
_SMALL_CACHES = {"unpack": 1, "binary": 1}
_LATER_CACHES = _SMALL_CACHES | {"index": 1, "attribute": 9, "compare": 1, "global": 4, "call": 3}
DIALECTS = (
    # Up to 3.10, no number of these was given to another instruction that can stand alone.
    Dialect(
        ("3.6", "3.8"),
        _opcodes(
            f"""{_UP_TO_3_12}  2 swap_two  3 rotate_three  4 duplicate  10 nothing  16 @  17 @=
            19 **  20 *  22 %  23 +  24 -  26 //  27 /  28 //=  29 /=  55 +=  56 -=  57 *=  59 %=
            64 &  65 ^  66 |  67 **=  77 &=  78 ^=  79 |=  82 freeze  131 call  136 load_cell
            141 call_with_keywords  149 join_lists  152 join_tuples  158 join_tuples
            160 attribute  161 call"""
        ),
        {},
        _comparisons(*range(6)),
        {},
    ),
    Dialect(
        ("3.11",),
        _opcodes(f"{_3_11_AND_3_12}  10 nothing  82 freeze  160 method  166 precall"),
        _SMALL_CACHES
        | {"index": 4, "attribute": 4, "compare": 2, "global": 5, "call": 4}
        | {"method": 10, "precall": 1},
        _comparisons(*range(6)),
        {"global": 1},
    ),
    Dialect(
        ("3.11",),
        _opcodes(f"{_3_11_AND_3_12}  26 cut  121 return_constant  173 intrinsic"),
        _LATER_CACHES,
        _comparisons(2, 26, 40, 55, 68, 92),
        {"global": 1, "attribute": 1},
    ),
    Dialect(
        ("3.11",),
        _opcodes(
            """4 cut  5 index  30 nothing  32 pop  34 nothing  36 return  41 invert  42 negate
            45 binary  47 list  50 slice  52 tuple  53 call  54 call_with_items  55 intrinsic
            57 call_with_keywords  58 compare  61 copy  62 nothing  71 widen  74 import_from
            75 import  80 append  81 extend  82 attribute  83 constant  84 load_cell  85 load
            88 load+load  91 global  103 return_constant  110 store  111 store+load
            112 store+store  115 swap  117 unpack  149 resume"""
        ),
        _LATER_CACHES,
        _comparisons(2, 42, 72, 103, 132, 172),
        {"global": 1, "attribute": 1},
    ),
)
_SYMBOLS = ("+", "&", "//", "<<", "@", "*", "%", "|", "**", ">>", "-", "/", "^")
_BINARY = (*_SYMBOLS, *(f"{symbol}=" for symbol in _SYMBOLS))
_INTRINSICS = {5: "nothing", 6: "freeze"}
_SPELLED_OUT: dict[str, list[Any]] = {
    "swap_two": [("swap", 2)],
    "rotate_three": [("swap", 3), ("swap", 2)],
    "duplicate": [("copy", 1)],
    "cut": [("slice", 2), ("index", None)],
    **{name: [] for name in ("nothing", "resume", "precall")},
}


def instructions(code: Code, dialect: Dialect) -> list[Instruction]:
    """Raises UnsupportedError unless all of them are known in this dialect."""
    try:
        numbered = list(_numbered(code.instructions, dialect))
        resumes = sum(name == "resume" for name, _ in numbered)
        if resumes != ("resume" in dialect.opcodes.values()):
            raise UnsupportedError(NOT_STRAIGHT)
        return [Instruction(*x) for pair in numbered for x in _resolved(code, dialect, *pair)]
    except LookupError:
        raise UnsupportedError(NOT_STRAIGHT) from None


def _numbered(data: bytes, dialect: Dialect) -> Iterator[tuple[str, int]]:
    at = high = 0
    while at < len(data):
        name, argument = dialect.opcodes[data[at]], high << 8 | data[at + 1]
        start, at = at + 2, at + 2 + 2 * dialect.caches.get(name, 0)
        if any(data[start:at]) or at > len(data) or argument >> 16:
            raise UnsupportedError(NOT_STRAIGHT)
        high = argument if name == "widen" else 0
        if name != "widen":
            yield name, argument >> dialect.flag_bits.get(name, 0)


def _resolved(code: Code, dialect: Dialect, name: str, number: int) -> list[Any]:
    match name:
        case "intrinsic":
            return _resolved(code, dialect, _INTRINSICS[number], 0)
        case "constant" | "keywords":
            return [(name, code.constants[number])]
        case "return_constant":
            return [("constant", code.constants[number]), ("return", None)]
        case "global" | "attribute" | "import" | "import_from":
            return [(name, code.names[number])]
        case "method":
            return [("attribute", code.names[number])]
        case "load" | "store":
            return [(name, code.locals[number])]
        case "load_cell":
            return [("load", code.cells[number])]
        case "load+load" | "store+load" | "store+store":
            places = code.locals[number >> 4], code.locals[number & 15]
            return list(zip(name.split("+"), places, strict=True))
        case "binary":
            return [("operator", _BINARY[number])]
        case "compare":
            return [("operator", dialect.comparisons[number])]
        case _ if name in _BINARY:
            return [("operator", name)]
    return _SPELLED_OUT.get(name, [(name, number)])
