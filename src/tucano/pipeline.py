"""The stages between reading a model and writing it."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from tucano.errors import TucanoError
from tucano.ir import Model
from tucano.ops import Recoding, SequenceLstm, SequenceRnn
from tucano.passes import legalize as legalizer
from tucano.passes import optimize as optimizer
from tucano.rewrite import apply_rules
from tucano.targets.litert import LiteRT
from tucano.targets.target import Target


class Settings(NamedTuple):
    """What the stages work towards."""

    target: Target
    optimize: bool = True
    # Whether an LSTM or RNN is to be one op even where that keeps it out of CompiledModel.
    fuse_recurrent: bool = False
    quantizer: Callable[[Model], None] | None = None


class Stage(NamedTuple):
    """`run` returns whether it may have changed the model. It is left out unless it `applies`."""

    name: str
    run: Callable[[Model, Settings], bool]
    applies: Callable[[Model, Settings], bool] = lambda model, settings: True


def _litert(settings: Settings) -> LiteRT:
    assert isinstance(settings.target, LiteRT)
    return settings.target


def _fuses_recurrent(model: Model, settings: Settings) -> bool:
    asked = settings.fuse_recurrent or model.has_recurrent_hint
    return asked or not settings.target.prefers_loops


def _fit_interface(model: Model, settings: Settings) -> bool:
    from tucano.passes.legalize.static_shapes import make_static

    return make_static(model)


def _expand_weights(model: Model, settings: Settings) -> bool:
    """They are about to be stored anew, so it is no matter whether the target takes their form."""
    from tucano.passes.quantize.prepare import expand_weights

    expand_weights(model)
    return True


def _requantizes(model: Model, settings: Settings) -> bool:
    if settings.quantizer is None:
        return False
    return any(isinstance(op, Recoding) or op.is_quantized for op in model.ops())


def _unfuse(model: Model, settings: Settings) -> bool:
    from tucano.passes.optimize.loops.unfusing import unfuse_recurrent_layer

    return apply_rules(model, [unfuse_recurrent_layer])


def _has_unwanted_fused_layer(model: Model, settings: Settings) -> bool:
    if not settings.optimize or _fuses_recurrent(model, settings):
        return False
    return any(isinstance(op, SequenceLstm | SequenceRnn) for op in model.ops())


def _optimize(model: Model, settings: Settings) -> bool:
    optimizer.optimize(model, settings.target, fuse_recurrent=_fuses_recurrent(model, settings))
    return True


def _quantize(model: Model, settings: Settings) -> bool:
    assert settings.quantizer is not None
    settings.quantizer(model)
    return True


prepare = Stage("prepare", _fit_interface, lambda _, settings: _litert(settings).has_static_arena)
expand = Stage("expand", _expand_weights, _requantizes)
unfuse = Stage("unfuse", _unfuse, _has_unwanted_fused_layer)
optimize = Stage("optimize", _optimize, lambda model, settings: settings.optimize)
legalize = Stage("legalize", lambda model, settings: legalizer.legalize(model, _litert(settings)))
quantize = Stage("quantize", _quantize, lambda model, settings: settings.quantizer is not None)
finalize = Stage("finalize", lambda model, settings: legalizer.finalize(model, _litert(settings)))

TO_TFLITE = [prepare, expand, unfuse, optimize, legalize, optimize, quantize, legalize, finalize]
TO_TENSORFLOW = [optimize]


def run_stages(
    stages: Sequence[Stage], model: Model, settings: Settings, dump: Path | None = None
) -> None:
    """Change the model in place. A stage runs again only if another has changed it meanwhile.

    With a folder to `dump` into, the IR is written there as it was read, and after each stage.
    """
    ran = ["read"]
    _dump(model, dump, ran)
    up_to_date: set[Stage] = set()
    for stage in stages:
        if stage in up_to_date or not stage.applies(model, settings):
            continue
        with in_stage(stage.name):
            if stage.run(model, settings):
                up_to_date.clear()
        up_to_date.add(stage)
        ran.append(stage.name)
        _dump(model, dump, ran)


def _dump(model: Model, folder: Path | None, ran: Sequence[str]) -> None:
    if folder is not None:
        from tucano.backends.report.dump import write_dump

        write_dump(model, folder, f"{len(ran) - 1}-{ran[-1]}")


@contextmanager
def in_stage(name: str) -> Iterator[None]:
    """Name the stage in any error that is our own fault."""
    try:
        yield
    except TucanoError:
        raise
    except Exception as error:
        error.add_note(f"in the stage '{name}'")
        raise
