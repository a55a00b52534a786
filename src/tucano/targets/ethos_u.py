"""TFLite Micro with an Ethos-U beside it."""

from __future__ import annotations

from collections.abc import Iterator

from tucano import ops
from tucano.errors import listing
from tucano.ir import DType, Model, Note, Op
from tucano.targets.litert import LiteRT
from tucano.targets.micro import Micro
from tucano.targets.micro_resolver import resolver_lines
from tucano.targets.partition import operators
from tucano.targets.releases import builtin_name
from tucano.targets.speeds import NPU
from tucano.targets.vela import VELA

# Vela makes a table of these, and Micro has no integer kernel for them.
_TABLES = ops.Exp, ops.Gelu, ops.Log


class EthosU(Micro):
    """Vela compiles as much as can be for the NPU. But for its tables, the result runs in Micro."""

    name = "TFLite Micro with Ethos-U"
    option = "ethos-u"
    delegates = (VELA,)
    accelerator = npu = VELA
    # The NPU has a scale for each channel in any case.
    dense_scales_are_dear = False
    speeds = NPU

    def _reasons(self, op: Op, *kinds: str) -> Iterator[str]:
        return iter(()) if _is_table(op) else super()._reasons(op, *kinds)

    def has_integer_kernel(self, op: Op, dtype: DType) -> bool:
        kernels = LiteRT if isinstance(op, _TABLES) else Micro
        return kernels.has_integer_kernel(self, op, dtype)

    def model_objections(self, model: Model) -> list[tuple[str, str]]:
        found = [(f"{op.name}: {reason}", op.label) for op, reason in VELA.obstacles(model).items()]
        return super().model_objections(model) + found

    def remedy(self, model: Model) -> str:
        if any(map(self.objection, model.ops())) or super().model_objections(model):
            return super().remedy(model)
        return f"{super().remedy(model)} Or do without the NPU: use --target-runtime micro."

    def cautions(self, model: Model) -> list[Note]:
        notes = []
        if left := [op for graph in model.graphs() for op in operators(graph) if VELA.refusal(op)]:
            message = f"Vela will leave {_kinds(left)} to the CPU"
            if not any(op.is_quantized for op in model.ops()):
                message += "; the NPU needs --quantize int8 or int16x8, with --calibration"
            notes.append(Note("warning", message))
        if tables := list(filter(_is_table, model.ops())):
            message = f"Micro has no integer {_kinds(tables)}, so it runs this file only after Vela"
            notes.append(Note("notice", message, tables[0].label))
        return notes

    def instructions(self, model: Model) -> list[str]:
        if model.bound_by:
            return super().instructions(model)
        steps = "compile it with Vela, and register these ops:"
        return ["\n  ".join([steps, *resolver_lines(model, VELA)])]


def _is_table(op: Op) -> bool:
    return isinstance(op, _TABLES) and op.x.dtype is not DType.UINT8 and not VELA.objection(op)


def _kinds(found: list[Op]) -> str:
    return listing(dict.fromkeys(builtin_name(op) or op.name for op in found))
