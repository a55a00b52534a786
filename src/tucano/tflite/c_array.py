"""Writes a .tflite as C source, for devices that have no file system."""

from __future__ import annotations

import re
from functools import partial
from pathlib import Path

from tucano.errors import UsageError
from tucano.tflite.packer import ALIGNMENT

_BYTES_PER_LINE = 16

_HEADER = """\
#ifndef {guard}
#define {guard}

#ifdef __cplusplus
extern "C" {{
#endif

extern const unsigned char {name}[];
extern const unsigned int {name}_size;

#ifdef __cplusplus
}}
#endif

#endif
"""

_SOURCE_START = """\
#include "{header}"

#ifndef __cplusplus
#include <stdalign.h>
#endif

const unsigned int {name}_size = {size};
alignas({alignment}) const unsigned char {name}[] = {{
"""


def write_c_array(tflite: Path, target: Path) -> None:
    """`model.cc` defines `g_model_data` and `g_model_data_size`; `model.h` declares them."""
    header = target.with_suffix(".h")
    if target.suffix.lower() == ".h" or not header.name.isprintable() or '"' in header.name:
        cause = f"{target.name!r} cannot be the name of a C source file"
        raise UsageError(cause, "Choose a name such as model.cc; the header is written beside it.")
    name = f"g_{re.sub('[^A-Za-z0-9]+', '_', target.stem).strip('_') or 'model'}_data"
    text = _HEADER.format(guard=f"{name.upper()}_H_", name=name)
    header.write_text(text, encoding="utf-8", newline="\n")
    size = tflite.stat().st_size
    with open(tflite, "rb") as data, open(target, "w", encoding="utf-8", newline="\n") as source:
        source.write(
            _SOURCE_START.format(header=header.name, name=name, size=size, alignment=ALIGNMENT)
        )
        for line in iter(partial(data.read, _BYTES_PER_LINE), b""):
            source.write(f"  0x{line.hex(',').replace(',', ', 0x')},\n")
        source.write("};\n")
