"""Write src/tucano/formats/tflite/schema.json from the accessors that ai-edge-litert ships."""

import inspect
import json
import re
from pathlib import Path

from ai_edge_litert import schema_py_generated as schema

TARGET = Path(__file__).parent.parent / "src/tucano/formats/tflite/schema.json"
# As the struct module spells them.
FORMATS = {
    "Bool": "?", "Int8": "b", "Uint8": "B", "Int16": "h", "Uint16": "H", "Int32": "i",
    "Uint32": "I", "Int64": "q", "Uint64": "Q", "Float32": "f", "Float64": "d",
}  # fmt: skip


def numbered(enumeration):
    names = {code: name for name, code in vars(enumeration).items() if isinstance(code, int)}
    return [names[code] for code in range(len(names)) if code in names]


def fields(table):
    """[name, slot, kind, default] for each field. A kind is a format, [format, or text."""
    for name, adder in vars(schema).items():
        if not name.startswith(f"{table}Add") or not inspect.isfunction(adder):
            continue
        field = name.removeprefix(f"{table}Add")
        call = re.search(r"Prepend(\w+)Slot\((\d+), .*, (\S+)\)", inspect.getsource(adder))
        kind, slot, default = call.groups()
        if kind in FORMATS:
            kind, default = FORMATS[kind], json.loads(default.lower())
        else:
            getter = inspect.getsource(getattr(getattr(schema, table), field))
            element = re.search(r"number_types\.(\w+)Flags, a \+", getter)
            kind, default = f"[{FORMATS[element[1]]}" if element else "text", None
        snake = re.sub(r"(?<=[a-z0-9])(?=[A-Z])|(?=Factor)", "_", field).lower().rstrip("_")
        yield [snake, int(slot), kind, default]


def render():
    unions = [numbered(schema.BuiltinOptions), numbered(schema.BuiltinOptions2)]
    entries = {
        "builtins": numbered(schema.BuiltinOperator),
        "types": numbered(schema.TensorType),
        "unions": unions,
        **{table: list(fields(table)) for union in unions for table in union[1:]},
    }
    lines = (f"{json.dumps(key)}: {json.dumps(value)}" for key, value in entries.items())
    return "{\n" + ",\n".join(lines) + "\n}\n"


if __name__ == "__main__":
    TARGET.write_text(render())
