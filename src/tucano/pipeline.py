"""The stages between reading a model and writing it."""

from __future__ import annotations

import gc
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from tucano.errors import TucanoError
from tucano.ir import Model, Op
from tucano.ops import SequenceLstm, SequenceRnn
from tucano.passes.legalize import Target, legalize
from tucano.passes.legalize.guards import defers_shape_checks
from tucano.passes.optimize import optimize
from tucano.rewrite import apply_rules


@contextmanager
def stage(name: str) -> Iterator[None]:
    """Name the stage in any error that is our own fault."""
    try:
        yield
    except TucanoError:
        raise
    except Exception as error:
        error.add_note(f"in the stage '{name}'")
        raise


@contextmanager
def collector_paused() -> Iterator[None]:
    """A graph is many small objects that all live on, so collecting would only rescan them."""
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if enabled:
            gc.enable()


class Stages:
    """Runs stages on a model, and writes its IR after each one if there is a folder for that."""

    def __init__(self, model: Model, dump: Path | None = None) -> None:
        self._model = model
        self._dump = dump
        self._count = 0
        self.run("read", lambda _: None)

    def run(self, name: str, function: Callable[[Model], object]) -> object:
        with stage(name):
            result = function(self._model)
        if self._dump is not None:
            from tucano.backends.report.dump import write_dump

            write_dump(self._model, self._dump, f"{self._count}-{name}")
        self._count += 1
        return result


def prepare_tflite(
    model: Model,
    target: Target | None = None,
    *,
    optimizing: bool = True,
    from_tflite: bool = False,
    fuse_recurrent: bool = False,
    quantizer: Callable[[Model], None] | None = None,
    dump: Path | None = None,
) -> None:
    """Leave only what the target's kernels run."""
    target = target or Target()
    # Only today's LiteRT has CompiledModel, which cannot load a fused layer.
    fuse_recurrent = fuse_recurrent or target.runtime is not None or model.has_recurrent_hint
    optimizer = partial(
        optimize,
        allowed=_allowed_ops(target),
        fuse_recurrent=fuse_recurrent,
        lstm_variants=target.runtime != "micro",
    )
    guarded = from_tflite and defers_shape_checks(model)
    legalizer = partial(legalize, target=target, from_tflite=from_tflite, guarded=guarded)
    stages = Stages(model, dump)
    if target.runtime is not None:
        from tucano.passes.legalize.fallbacks import prepare

        stages.run("prepare", partial(prepare, target=target))
    if quantizer is not None and from_tflite:
        from tucano.passes.quantize.prepare import expand_weights

        # They are about to be stored anew, so it is no matter whether the target takes their form.
        stages.run("expand", expand_weights)
    if optimizing and from_tflite and not fuse_recurrent and _has_fused_layer(model):
        from tucano.passes.optimize.loops.unfusing import unfuse_recurrent_layer

        stages.run("unfuse", partial(apply_rules, rules=[unfuse_recurrent_layer]))
    if optimizing:
        stages.run("optimize", optimizer)
    changed = stages.run("legalize", partial(legalizer, final=False))
    if changed and optimizing:
        stages.run("optimize", optimizer)
    if quantizer is not None:
        stages.run("quantize", quantizer)
    stages.run("legalize", partial(legalizer, settled=not changed and quantizer is None))


def _has_fused_layer(model: Model) -> bool:
    return any(isinstance(op, SequenceLstm | SequenceRnn) for op in model.ops())


def _allowed_ops(target: Target) -> Callable[[type[Op]], bool]:
    if target.runtime is None:
        return lambda _: True
    from tucano.passes.legalize.fallbacks import has_op

    return partial(has_op, target)


def prepare_tensorflow(model: Model, *, optimizing: bool = True, dump: Path | None = None) -> None:
    stages = Stages(model, dump)
    if optimizing:
        stages.run("optimize", partial(optimize, for_tensorflow=True))
