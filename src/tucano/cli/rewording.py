"""Rewrites the flags in a message for someone who did not call `tucano convert`.

Messages are written once, with flags. The parser knows which argument each flag stands for and
what its value becomes, so a new flag needs no entry here.
"""

from __future__ import annotations

import re
import shlex
from argparse import Action, ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

from tucano.cli.parser import make_convert_parser

_FLAG = re.compile(
    r"""(?<!\w)'(?:[^'\\\n]|\\.)*'(?!\w) | "[^"\n]*" | `[^`\n]*`  # names and commands stay
    | (?<![\w-])tucano\ (?:convert|inspect|run|verify)\ .*
    | (?<![\w/=-])(?P<flag>--[a-z][a-z0-9-]*)(?![\w=])
      (?:\ (?P<word>'[^'\n]*'(?:"'"'[^'\n]*')* | (?!--)[^\s'"`(]*[^\s.,;:)'"`(])
         (?=(?P<end>[.,;:)]*(?:\ --|\n|$)|[.,;:)]\ )?))?
    """,
    re.VERBOSE,
)
# Values that look like prose, and prose that may end a clause right after a flag.
_PLAIN_VALUES = {"dynamic", "gpu", "micro", "none"}
_LAST_WORDS = {
    "again", "allows", "alone", "and", "asks", "but", "does", "first", "instead", "lists", "names",
    "needs", "nor", "off", "once", "or", "out", "says", "then", "too", "with", "without",
}  # fmt: skip


class Mention(NamedTuple):
    """A flag in a message, and the value that follows it there, if one does."""

    flag: str
    value: str | None
    # The same in a call of `tucano.convert`, as in "inputs" or "quantize='int8'".
    argument: str


def as_argument(mention: Mention) -> str:
    """The wording for a caller of `tucano.convert`."""
    return f"`{mention.argument}`"


def reword(text: str, wording: Callable[[Mention], str] = as_argument) -> str:
    """The text with each flag of ours in another wording. Those of other programs stay."""
    parts, position = [], 0
    while match := _FLAG.search(text, position):
        action = _parser()._option_string_actions.get(match["flag"])
        if action is None:
            end = match.end("flag") if match["flag"] else match.end()
            parts.append(text[position:end])
        else:
            value = match["word"] if _is_value(action, match) else None
            mention = Mention(match["flag"], value, _argument(action, value))
            parts += [text[position : match.start()], wording(mention)]
            end = match.end("word" if value else "flag")
        position = end
    return "".join(parts) + text[position:]


@cache
def _parser() -> ArgumentParser:
    return make_convert_parser()


def _is_value(action: Action, match: re.Match[str]) -> bool:
    if not (word := match["word"]) or action.nargs == 0:
        return False
    if action.choices is not None:
        return word in action.choices
    if not (word.isalpha() and word.islower()) or word in _PLAIN_VALUES:
        return True
    return match["end"] is not None and word not in _LAST_WORDS


def _argument(action: Action, value: str | None) -> str:
    if action.nargs == 0:
        return f"{action.dest}={action.const!r}"
    if value is None:
        return action.dest
    if value.startswith("'"):  # by `shell_word`
        (value,) = shlex.split(value)
    given = Namespace(**{action.dest: None})
    try:
        typed: Any = action.type(value) if callable(action.type) else value
        action(_parser(), given, typed)
    except (ValueError, ArgumentTypeError):  # it holds a placeholder, as in x=SHAPE
        name, equals, rest = value.rpartition("=")
        spelt = f"({rest})" if "," in rest else rest
        return f"{action.dest}={{{name!r}: {spelt}}}" if equals else f"{action.dest}={spelt}"
    parsed = getattr(given, action.dest)
    return f"{action.dest}={value if parsed == value and value.isdigit() else repr(parsed)}"
