"""Compile the .proto files of `formats` into Python modules and stubs. Needs grpcio-tools."""

from __future__ import annotations

import re
import subprocess
import sys
from pathlib import Path

SOURCE = Path(__file__).resolve().parent.parent / "src"
# protoc demands a runtime as new as itself, though the code it writes runs on all that we support.
VERSION_CHECK = re.compile(
    r"^from google.protobuf import runtime_version.*?\n|^_runtime_version\.Validate.*?^\)\n",
    re.MULTILINE | re.DOTALL,
)


def main() -> None:
    protos = sorted((SOURCE / "tucano" / "formats").rglob("*.proto"))
    names = [proto.relative_to(SOURCE).as_posix() for proto in protos]
    protoc = [sys.executable, "-m", "grpc_tools.protoc", "-I.", "--python_out=.", "--pyi_out=."]
    subprocess.run([*protoc, *names], cwd=SOURCE, check=True)
    for proto in protos:
        module = proto.with_name(f"{proto.stem}_pb2.py")
        module.write_text(VERSION_CHECK.sub("", module.read_text("utf-8")), "utf-8")
        stub = module.with_suffix(".pyi")
        stub.write_text(f"# mypy: allow-any-generics\n{stub.read_text('utf-8')}", "utf-8")


if __name__ == "__main__":
    main()
