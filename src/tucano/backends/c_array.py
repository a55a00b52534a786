"""Writes a .tflite as C source, for devices that have no file system."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from functools import partial
from pathlib import Path

from tucano.backends.backend import WriteOptions
from tucano.backends.tflite import TFLiteBackend
from tucano.errors import UsageError
from tucano.files import require_generated
from tucano.formats.tflite.packer import ALIGNMENT
from tucano.ir import Model
from tucano.targets.litert import LiteRT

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


class CArrayBackend(TFLiteBackend):
    """A C source file and its header."""

    format = "c_array"
    suffixes = ".cc", ".cpp", ".c"
    is_one_file = False
    is_for_firmware = True

    def companions(self, destination: Path) -> list[Path]:
        if destination.suffix.lower() == ".h":  # the writer refuses this name
            return []
        return [Path(os.path.realpath(destination)).with_suffix(".h")]

    def write(self, model: Model, path: Path, options: WriteOptions) -> Mapping[str, int]:
        tflite = path.with_name(f"{path.name}.tflite")
        operators = super().write(model, tflite, options)
        self.copy(tflite, path)
        tflite.unlink()
        return operators

    def copy(self, tflite: Path, path: Path) -> None:
        write_c_array(tflite, path)

    def readable_form(self, model: Model, written: Path, scratch: Path) -> Path:
        tflite = scratch / "model.tflite"
        super().write(model, tflite, WriteOptions(LiteRT()))
        return tflite

    def require_replaceable(self, destination: Path) -> None:
        super().require_replaceable(destination)
        for header in self.companions(destination):
            require_generated(header, _is_generated_header)


def _header_text(name: str) -> str:
    return _HEADER.format(guard=f"{name.upper()}_H_", name=name)


def _is_generated_header(text: str) -> bool:
    """Whether it is what `write_c_array` writes, with nothing added but white space."""
    name = re.search(r"\b(g_\w+_data)\[\]", text)
    return name is not None and text.split() == _header_text(name[1]).split()


def write_c_array(tflite: Path, path: Path) -> None:
    """`model.cc` defines `g_model_data` and `g_model_data_size`; `model.h` declares them."""
    header = path.with_suffix(".h")
    if path.suffix.lower() == ".h" or not header.name.isprintable() or '"' in header.name:
        cause = f"{path.name!r} cannot be the name of a C source file"
        raise UsageError(cause, "Choose a name such as model.cc; the header is written beside it.")
    name = f"g_{re.sub('[^A-Za-z0-9]+', '_', path.stem).strip('_') or 'model'}_data"
    header.write_text(_header_text(name), encoding="utf-8", newline="\n")
    size = tflite.stat().st_size
    with open(tflite, "rb") as data, open(path, "w", encoding="utf-8", newline="\n") as source:
        source.write(
            _SOURCE_START.format(header=header.name, name=name, size=size, alignment=ALIGNMENT)
        )
        for line in iter(partial(data.read, _BYTES_PER_LINE), b""):
            source.write(f"  0x{line.hex(',').replace(',', ', 0x')},\n")
        source.write("};\n")
