"""What a result may take of a device's RAM and flash, and what it does take."""

from __future__ import annotations

import re

from tucano.api.outputs import Outputs
from tucano.backends.tflite import TFLiteBackend
from tucano.errors import UsageError, in_words
from tucano.ir import Model
from tucano.ops import CustomOp, Densify
from tucano.targets.litert import LiteRT


class FootprintSettings:
    """`--max-arena`, `--strip` and `--sparse`."""

    def __init__(self, max_arena: int | str | None, strip: bool, sparse: bool) -> None:
        self.max_arena = None if max_arena is None else _byte_count(max_arena)
        self.strip = strip
        self.sparse = sparse

    @property
    def flags(self) -> list[str]:
        """Those that were given."""
        given = {"--max-arena": self.max_arena, "--strip": self.strip, "--sparse": self.sparse}
        return [flag for flag, value in given.items() if value]

    def check(self, outputs: Outputs, target: LiteRT) -> None:
        """Refuse a format or a target to which they do not apply."""
        flags = self.flags
        if flags and not isinstance(outputs.backend, TFLiteBackend):
            cause = f"{flags[0]} applies only to a .tflite or a C array"
            raise UsageError(cause, f"Leave {in_words(flags)} out.")
        if self.max_arena is not None and not target.plans_arena:
            if target.npu is not None:
                cause = "--max-arena does not apply to an NPU, whose compiler lays out the arena"
                remedy = "Leave --max-arena out, and give the bound to Vela as --arena-cache-size."
                raise UsageError(cause, remedy)
            remedy = "Leave --max-arena out." if self.sparse else "Use --target-runtime micro."
            raise UsageError("--max-arena is for TFLite Micro", remedy)
        if self.sparse and (target.prefers_gpu or not target.has(Densify)):
            raise UsageError(f"{target.name} cannot expand sparse weights", "Leave --sparse out.")


def _byte_count(size: int | str) -> int:
    match = re.fullmatch(
        r"([0-9]{1,15}(?:\.[0-9]+(?=\s*[KM]))?)\s*(?:([KM])I?)?B?", str(size).upper()
    )
    if match is None or not float(match[1]):
        cause = f"--max-arena takes a number of bytes, not {size!r}"
        raise UsageError(cause, "Give one such as 200000, 256K or 1M.")
    return int(float(match[1]) * {None: 1, "K": 1 << 10, "M": 1 << 20}[match[2]])


def planned_arena(model: Model) -> int | None:
    """Its bytes, for a model that is final and made for Micro."""
    if model.memory_plan is None:
        return None
    from tucano.passes.memory.arena import arena_bytes

    return arena_bytes(model)


def arena_notices(model: Model, arena: int | None) -> list[str]:
    """What the summary says of it."""
    if model.memory_plan is None:
        return []
    notices = [f"the tensor arena needs about {arena:,} bytes"]
    if any(isinstance(op, CustomOp) for op in model.ops()):
        notices[0] += ", and what the custom kernels ask for"
    if model.memory_plan.offsets:
        notices.append("the file has a memory plan; for Vela, use --target-runtime ethos-u instead")
    return notices
