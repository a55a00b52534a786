"""A plan as a TOML file, or as the dict that such a file holds.

Every later release has to read what an earlier one wrote. So no key and no name of a precision may
go or change its meaning, and a new one needs a new `VERSION`.
"""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from tucano._version import VERSION as RELEASE
from tucano.errors import UsageError, context, suggestion
from tucano.ir import BUILTIN_OPS
from tucano.passes.quantize.choices import Choices
from tucano.passes.quantize.plan import FLOAT, SCHEMES, WEIGHT_ONLY, Plan, Precision

VERSION = 1
_PRECISIONS = {"float": FLOAT, "weight-only": WEIGHT_ONLY, **SCHEMES}
_PER_TENSOR = "per-tensor"
_TABLES = {
    "kinds": 'Kinds of op, as in SOFTMAX = "float".',
    "names": "Nodes, tensors and scopes. They go before kinds, and the longest that fits wins.",
    "ops": "Single ops, by kind and node, as the search widened them. They go before all else.",
}
_KEYS = "version", "release", "default", "method", "refitted", *_TABLES
_HEADING = f"""\
# A quantization plan, for `tucano convert --plan`.
# Precisions: {", ".join(_PRECISIONS)}.
# With " {_PER_TENSOR}" after one, integer weights get a single scale."""
_LARGEST_FILE = 64 << 20


class GivenPlan(NamedTuple):
    """What a file says."""

    default: Precision
    kinds: Mapping[str, Precision]
    names: Mapping[str, Precision]
    choices: Choices


def read_plan(path: Path) -> GivenPlan:
    """Raises a `UsageError` that names the file, and the line or the entry."""
    import tomllib

    with context(file=path):
        try:
            with open(path, "rb") as file:
                text = file.read(_LARGEST_FILE).decode("utf-8-sig")
            entries = tomllib.loads(text)
        except OSError as error:
            raise UsageError(f"the plan cannot be read ({error.strerror})") from error
        except UnicodeDecodeError as error:
            raise UsageError("the plan is not text in UTF-8", "Save it as that.") from error
        except (tomllib.TOMLDecodeError, RecursionError) as error:
            remedy = 'An entry is "name" = "precision", once for each name.'
            raise UsageError(f"the plan is not valid TOML: {error}", remedy) from error
        return parse_plan(entries)


def parse_plan(entries: Mapping[str, Any]) -> GivenPlan:
    """Of what `plan_entries` gives, or a user has made of that."""
    version = entries.get("version")
    if type(version) is not int or version < 1:
        wrong = f"the plan's version is {version!r:.40}, and not a whole number from 1"
        cause = "the plan has no version" if version is None else wrong
        raise UsageError(cause, f"Start it with: version = {VERSION}")
    if version > VERSION:
        cause = f"the plan has version {version}, and this release reads up to {VERSION}"
        raise UsageError(cause, "Upgrade tucano.")
    if unknown := [str(key) for key in entries if key not in _KEYS]:
        remedy = "It takes version, default, [kinds], [names] and [ops]."
        raise UsageError(f"the plan has an unknown key, {unknown[0]!r}", remedy)
    if "default" not in entries:
        raise UsageError("the plan has no default", 'Add one ahead of the tables: default = "int8"')
    default = _precision("default", entries["default"])
    if str(default) not in SCHEMES:
        raise UsageError(f"a plan's default cannot be {default}", f"Use {', '.join(SCHEMES)}.")
    kinds, names, ops = (_table(name, entries.get(name, {})) for name in _TABLES)
    kinds = {kind.upper(): precision for kind, precision in kinds.items()}
    if unknown := [kind for kind in kinds if kind not in BUILTIN_OPS]:
        cause = f"the plan has {unknown[0]!r} under [kinds], and there is no such kind of op"
        raise UsageError(cause, suggestion(unknown[0], BUILTIN_OPS))
    method, release = str(entries.get("method", "")), entries.get("release", RELEASE)
    if not isinstance(refitted := entries.get("refitted"), bool | None):
        raise UsageError(f"the plan's 'refitted' is {refitted!r:.40}", "Use true or false.")
    return GivenPlan(default, kinds, names, Choices(ops, method, refitted, release == RELEASE))


def _table(name: str, entries: Any) -> dict[str, Precision]:
    if not isinstance(entries, Mapping):
        raise UsageError(f"the plan's {name!r} is no table", f"Put its entries below [{name}].")
    return {key: _precision(f"{key!r} under [{name}]", text) for key, text in _flat(entries)}


def _flat(entries: Mapping[Any, Any]) -> Iterator[tuple[str, Any]]:
    """TOML takes the dots in a name without quotes for tables."""
    pending = [(str(key), value) for key, value in entries.items()]
    for key, value in pending:
        if isinstance(value, Mapping) and value:
            pending += [(f"{key}.{inner}", each) for inner, each in value.items()]
        else:
            yield key, value


def _precision(place: str, text: Any) -> Precision:
    name, *rest = (text.lower().split() if isinstance(text, str) else None) or [""]
    if name not in _PRECISIONS or rest not in ([], [_PER_TENSOR]):
        cause = f"the plan's {place} is {text!r:.60}, which is no precision"
        raise UsageError(cause, f"Use {', '.join(_PRECISIONS)}.")
    precision = _PRECISIONS[name]
    return precision._replace(per_channel=False) if rest else precision


def _text(precision: Precision) -> str:
    return str(precision) if precision.per_channel else f"{precision} {_PER_TENSOR}"


def plan_entries(plan: Plan, choices: Choices | None) -> dict[str, Any]:
    """All that it takes to build the same model again."""
    choices = choices or Choices()
    # The options put each name of `--keep-float` into both tables, and dense layers into one.
    kinds = {k: p for k, p in plan.kinds.items() if k in BUILTIN_OPS and p != plan.default}
    names = {name: precision for name, precision in plan.names.items() if name not in kinds}
    entries: dict[str, Any] = {"version": VERSION, "release": RELEASE}
    entries["default"] = _text(plan.default)
    if choices.method:
        entries["method"] = choices.method
    if choices.refitted is not None:
        entries["refitted"] = choices.refitted
    for name, table in zip(_TABLES, (kinds, names, choices.ops), strict=True):
        entries[name] = {key: _text(precision) for key, precision in table.items()}
    return entries


def plan_text(entries: Mapping[str, Any]) -> str:
    """With comments for whoever edits it."""
    lines = [_HEADING, *(f"{k} = {_quoted(v)}" for k, v in entries.items() if k not in _TABLES)]
    for name, comment in _TABLES.items():
        lines += ["", f"# {comment}", f"[{name}]"]
        lines += (f"{_quoted(key)} = {_quoted(text)}" for key, text in entries[name].items())
    return "\n".join([*lines, ""])


def _quoted(value: str | int) -> str:
    """TOML escapes as JSON does, and DEL too."""
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")
