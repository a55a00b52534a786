"""Writes a .tflite as C source, for devices that have no file system."""

from __future__ import annotations

import re
from functools import partial
from pathlib import Path

from tucano.errors import UsageError
from tucano.formats.tflite.packer import ALIGNMENT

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


def _header_text(name: str) -> str:
    return _HEADER.format(guard=f"{name.upper()}_H_", name=name)


def is_generated_header(text: str) -> bool:
    """Whether it is what `write_c_array` writes, with nothing added but white space."""
    name = re.search(r"\b(g_\w+_data)\[\]", text)
    return name is not None and text.split() == _header_text(name[1]).split()


def write_c_array(tflite: Path, target: Path) -> None:
    """`model.cc` defines `g_model_data` and `g_model_data_size`; `model.h` declares them."""
    header = target.with_suffix(".h")
    if target.suffix.lower() == ".h" or not header.name.isprintable() or '"' in header.name:
        cause = f"{target.name!r} cannot be the name of a C source file"
        raise UsageError(cause, "Choose a name such as model.cc; the header is written beside it.")
    name = f"g_{re.sub('[^A-Za-z0-9]+', '_', target.stem).strip('_') or 'model'}_data"
    header.write_text(_header_text(name), encoding="utf-8", newline="\n")
    size = tflite.stat().st_size
    with open(tflite, "rb") as data, open(target, "w", encoding="utf-8", newline="\n") as source:
        source.write(
            _SOURCE_START.format(header=header.name, name=name, size=size, alignment=ALIGNMENT)
        )
        for line in iter(partial(data.read, _BYTES_PER_LINE), b""):
            source.write(f"  0x{line.hex(',').replace(',', ', 0x')},\n")
        source.write("};\n")
