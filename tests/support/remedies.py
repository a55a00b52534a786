"""Reads the flags out of a printed remedy, and applies them to the command that was refused."""

import re
import shlex

from tests.support.command import refusal, succeeds
from tucano.cli.parser import make_convert_parser

_ACTIONS = make_convert_parser()._option_string_actions
_REPEATED = "--input", "--output", "--const", "--keep-float", "--keep"
_FLAG = r"--[a-z][a-z0-9-]*"
_LEFT_OUT = re.compile(rf"(?:[Ll]eave|[Ww]ithout) ({_FLAG}(?:(?:,| and) {_FLAG})*)")
_GIVEN = re.compile(rf"({_FLAG})(?: (?!--)(\S*[^\s.,;]))?")
_PROSE = "and", "or", "leaves", "with", "as", "to"
_ALTERNATIVES = re.compile(r", or |\. (?=[A-Z]|--)|\.\n")


def ways(message):
    """The alternatives that name flags. The remedy starts at the first line that is no detail."""
    _, *lines = message.rstrip().split("\n")
    while lines and lines[0].startswith(" "):
        del lines[0]
    return [way for way in _ALTERNATIVES.split("\n".join(lines)) if re.search(_FLAG, way)]


def without(words, flag):
    kept, skips = [], 0
    for word in words:
        skips = 1 + (_ACTIONS[flag].nargs != 0) if word == flag else skips
        kept += [] if skips else [word]
        skips = max(skips - 1, 0)
    return kept


def applied(words, way, blanks):
    """`blanks` has what only the user knows: a value for a bare flag, or for a word like SIZE."""
    words = list(map(str, words))
    for listed in _LEFT_OUT.findall(way):
        for flag in re.findall(_FLAG, listed):
            assert flag in words, f"{flag} cannot be left out, since it was not given"
            words = without(words, flag)
    for flag, value in _GIVEN.findall(_LEFT_OUT.sub("", way)):
        if flag not in _ACTIONS:  # another program's
            continue
        words = words if flag in _REPEATED else without(words, flag)
        if _ACTIONS[flag].nargs == 0:
            words.append(flag)
        elif value in ("", *_PROSE) or value.startswith("FILE"):
            given = blanks[flag]
            for item in given if isinstance(given, list) else [given]:
                words += [flag, str(item)]
        else:
            words += [flag, re.sub("SIZE|SHAPE", lambda blank: blanks[blank[0]], value)]
    return words


def follow(*words, blanks=None):
    """The command is refused, and succeeds after each alternative. Returns the message."""
    message = refusal(*words)
    assert ways(message), message
    for way in ways(message):
        succeeds(*applied(words, way, blanks or {}))
    return message


def suggested_command(*words):
    """The arguments that `tucano inspect` prints to try, if it does."""
    found = re.search(r"^try +tucano (.*)$", succeeds("inspect", *words), re.MULTILINE)
    return found and shlex.split(found[1])
