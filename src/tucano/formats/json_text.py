"""The JSON that describes a Keras or TensorFlow.js model."""

from __future__ import annotations

import json
import re
from typing import Any

from tucano.errors import InvalidModelError

# A GraphDef may start with a line feed, a brace and a quote too, but has no key after them.
_START = re.compile(r'\s*"?\{(\s|\\n)*\\?"[^"\x00-\x1f]*"\s*:')


def is_json_object(head: bytes) -> bool:
    """Whether a file that starts like this holds an object, or a string with one in it."""
    return bool(_START.match(head.decode(json.detect_encoding(head), "ignore")))


def parse_json(text: str | bytes) -> Any:
    """`json.dump(model.to_json(), file)` encodes a model twice, so that is undone."""
    try:
        value = json.loads(text)
        return json.loads(value) if isinstance(value, str) else value
    except (ValueError, RecursionError) as error:
        cause = f"the model's configuration is damaged ({error})"
        raise InvalidModelError(cause, "Save or download it again.") from error
