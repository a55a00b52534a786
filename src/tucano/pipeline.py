"""The stages between reading a model and writing it."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Generic, NamedTuple, TypeVar

from tucano.errors import TucanoError
from tucano.ir import DType, Model, verify_in_tests
from tucano.ops import Densify, FakeQuant, Gelu, Recoding, SequenceLstm, SequenceRnn, While
from tucano.passes import legalize as legalizer
from tucano.passes import optimize as optimizer
from tucano.rewrite import apply_rules
from tucano.targets.litert import LiteRT
from tucano.targets.target import Target

if TYPE_CHECKING:
    from tucano.passes.legalize.refusal import Unsupported
    from tucano.passes.quantize import Plan

T = TypeVar("T", bound=Target)


class Settings(NamedTuple, Generic[T]):
    """What the stages work towards."""

    target: T
    optimize: bool = True
    # Whether an LSTM or RNN is to be one op even where that keeps it out of CompiledModel.
    fuse_recurrent: bool = False
    quantizer: Callable[[Model], None] | None = None
    # Runs the user's samples, and warns of the tensors that leave float16's range.
    range_check: Callable[[Model], None] | None = None
    # Whether the app takes no subgraphs, so that loops are to be written out.
    single_graph: bool = False
    # The most bytes that a static arena may have.
    max_arena: int | None = None
    # Whether pruned weights are stored without their zeros.
    sparse: bool = False
    # What the quantizer will follow, for the stages that have to know beforehand.
    quantization_plan: Plan | None = None


_Step = Callable[[Model, Settings[T]], bool]


class Stage(Generic[T]):
    """A step for targets of class `T`. It is left out unless it `applies`.

    `run` changes the model in place, and returns whether it may have changed anything.
    """

    def __init__(self, run: _Step[T], applies: _Step[T]) -> None:
        self.name = run.__name__
        self.run = run
        self.applies = applies


def _stage(when: _Step[Any]) -> Callable[[_Step[T]], Stage[T]]:
    return partial(Stage, applies=when)


def _always(model: Model, settings: Settings[Target]) -> bool:
    return True


def _needs_static_shapes(model: Model, settings: Settings[LiteRT]) -> bool:
    return settings.target.static_shapes


def _prefers_gpu(model: Model, settings: Settings[LiteRT]) -> bool:
    return settings.target.prefers_gpu


def _plans_arena(model: Model, settings: Settings[LiteRT]) -> bool:
    return settings.target.plans_arena


def _optimizes(model: Model, settings: Settings[Target]) -> bool:
    return settings.optimize


def _quantizes(model: Model, settings: Settings[Target]) -> bool:
    return settings.quantizer is not None


def _sparsifies(model: Model, settings: Settings[Target]) -> bool:
    return settings.sparse


def _quantizes_again(model: Model, settings: Settings[Target]) -> bool:
    if not _quantizes(model, settings):
        return False
    return any(isinstance(op, Recoding) or op.is_quantized for op in model.ops())


def _has_encodings(model: Model, settings: Settings[Target]) -> bool:
    """A scheme of the user's takes them as ranges from training instead."""
    if _quantizes(model, settings):
        return False
    return any(type(op) is FakeQuant and op.is_encoding for op in model.ops())


def _needs_integer_gelu(model: Model, settings: Settings[Target]) -> bool:
    plan = settings.quantization_plan
    return plan is not None and plan.default.is_integer and not settings.target.has(Gelu)


def _has_unwanted_loop(model: Model, settings: Settings[LiteRT]) -> bool:
    is_unwanted = settings.target.npu is not None or settings.single_graph
    return is_unwanted and any(type(op) is While for op in model.ops())


def _fuses_recurrent(model: Model, settings: Settings[Target]) -> bool:
    plan, target = settings.quantization_plan, settings.target
    is_int16 = plan is not None and plan.default.activations is DType.INT16
    if plan and is_int16 and isinstance(target, LiteRT) and plan.shuns_floats(target):
        return False  # the fused ops take no int16
    asked = settings.fuse_recurrent or model.has_recurrent_hint
    return asked or not settings.target.prefers_loops


def _has_unwanted_fused_layer(model: Model, settings: Settings[Target]) -> bool:
    if not settings.optimize or _fuses_recurrent(model, settings):
        return False
    return any(isinstance(op, SequenceLstm | SequenceRnn) for op in model.ops())


@_stage(when=_needs_static_shapes)
def prepare(model: Model, settings: Settings[LiteRT]) -> bool:
    """Give the inputs static shapes."""
    from tucano.passes.legalize.static_shapes import make_static

    return make_static(model, settings.target)


@_stage(when=_quantizes_again)
def expand(model: Model, settings: Settings[LiteRT]) -> bool:
    """Turn weights that are about to be stored anew into floats, whatever form they have."""
    from tucano.passes.quantize.prepare import expand_weights

    expand_weights(model)
    return True


@_stage(when=_needs_integer_gelu)
def approximate(model: Model, settings: Settings[LiteRT]) -> bool:
    """Give GELU a form that can be quantized."""
    from tucano.passes.quantize.gelu import approximate_gelu

    assert settings.quantization_plan is not None
    return approximate_gelu(model, settings.quantization_plan)


@_stage(when=_has_unwanted_fused_layer)
def unfuse(model: Model, settings: Settings[LiteRT]) -> bool:
    """Turn fused recurrent ops into loops."""
    from tucano.passes.optimize.loops.unfusing import unfuse_recurrent_layer

    return apply_rules(model, [unfuse_recurrent_layer])


@_stage(when=_optimizes)
def optimize(model: Model, settings: Settings[Any]) -> bool:
    """Make the model leaner, for any target."""
    optimizer.optimize(model, settings.target, fuse_recurrent=_fuses_recurrent(model, settings))
    return True


@_stage(when=_has_encodings)
def use_integers(model: Model, settings: Settings[LiteRT]) -> bool:
    """Compute on the integers of a source that is quantized already."""
    from tucano.passes.quantize.encoded import use_integer_kernels

    use_integer_kernels(model, settings.target)
    return True


@_stage(when=_prefers_gpu)
def straighten(model: Model, settings: Settings[LiteRT]) -> bool:
    """Remove the loops, branches and types that the GPU accelerator lacks."""
    from tucano.passes.legalize.gpu.fitting import straightening

    return straightening.straighten(model, settings.target)


@_stage(when=_has_unwanted_loop)
def unroll(model: Model, settings: Settings[LiteRT]) -> bool:
    """Write out the loops of a fixed length, which an NPU or an app cannot drive."""
    from tucano.passes.optimize.loops.unrolling import unroll_loop

    return apply_rules(model, [unroll_loop])


@_stage(when=_always)
def legalize(model: Model, settings: Settings[LiteRT]) -> bool:
    """Rewrite what the target cannot run, and refuse what is left."""
    return legalizer.legalize(model, settings.target)


@_stage(when=_prefers_gpu)
def fit_float16(model: Model, settings: Settings[LiteRT]) -> bool:
    """Keep masks, squares, sums and indices within the range of the GPU's numbers."""
    from tucano.passes.float16 import make_safe_for_float16, warn_of_forms_left_out

    # The forms that suit float16 would have to stay in float.
    if settings.quantization_plan is not None and settings.quantization_plan.integer_only:
        warn_of_forms_left_out(model)
    else:
        make_safe_for_float16(model)
    if settings.range_check is not None:
        settings.range_check(model)
    return True


@_stage(when=_quantizes)
def quantize(model: Model, settings: Settings[LiteRT]) -> bool:
    """Apply the user's scheme."""
    from tucano.passes.quantize import trained

    assert settings.quantizer is not None
    if settings.quantization_plan is not None:
        model.notes += trained.lost_scales(model, settings.quantization_plan, settings.target)
    has_four_bits = trained.has_four_bits(model)
    settings.quantizer(model)
    if has_four_bits:
        trained.pack_four_bits(model, settings.target)
    return True


@_stage(when=_sparsifies)
def sparsify(model: Model, settings: Settings[LiteRT]) -> bool:
    """Store pruned weights without their zeros."""
    from tucano.passes.sparsify import store_sparsely

    store_sparsely(model, settings.target)
    return True


@_stage(when=_always)
def finalize(model: Model, settings: Settings[LiteRT]) -> bool:
    """Take the last steps, which any other stage would undo."""
    changed = legalizer.finalize(model, settings.target)
    if is_sparse := any(type(op) is Densify for op in model.ops()):
        from tucano.passes.sparsify import keep_densify_on_cpu

        keep_densify_on_cpu(model)
    return changed or is_sparse


@_stage(when=_plans_arena)
def plan(model: Model, settings: Settings[LiteRT]) -> bool:
    """Order the ops and place their tensors. Nothing may change the graphs afterwards."""
    from tucano.passes.memory import planner, products

    if settings.optimize or settings.max_arena is not None:
        products.transpose_ahead_of_products(model)
    if settings.max_arena is not None:
        from tucano.backends.tflite.writer import tflite_size
        from tucano.passes.memory.fitting import fit_arena

        fit_arena(model, settings.max_arena, tflite_size)
    elif settings.optimize:
        planner.plan_arena(model)
    else:
        planner.leave_to_micro(model)
    return True


TO_TFLITE = [
    prepare,
    expand,
    approximate,
    unfuse,
    optimize,
    use_integers,
    straighten,
    optimize,
    unroll,
    legalize,
    unroll,
    optimize,
    fit_float16,
    quantize,
    legalize,
    sparsify,
    finalize,
    plan,
]
TO_TENSORFLOW = [optimize]


def stages_for(target: Target) -> list[Stage[Any]]:
    """The stages that make a model ready to be written for this target."""
    return TO_TFLITE if isinstance(target, LiteRT) else TO_TENSORFLOW


def run_stages(
    stages: Sequence[Stage[T]], model: Model, settings: Settings[T], dump: Path | None = None
) -> None:
    """Change the model in place. A stage runs again only if another has changed it meanwhile.

    With a folder to `dump` into, the IR is written there as it was read, and after each stage.
    """
    ran = ["read"]
    verify_in_tests(model)
    _dump(model, dump, ran)
    up_to_date: set[Stage[T]] = set()
    for stage in stages:
        if stage in up_to_date or not stage.applies(model, settings):
            continue
        with in_stage(stage.name):
            if stage.run(model, settings):
                up_to_date.clear()
            verify_in_tests(model)
        up_to_date.add(stage)
        ran.append(stage.name)
        _dump(model, dump, ran)


def try_stages(model: Model, settings: Settings[LiteRT]) -> list[Unsupported]:
    """Run `TO_TFLITE`, but stop where the legalizer would refuse, and return what it would list."""
    legalizing = TO_TFLITE.index(legalize)
    run_stages(TO_TFLITE[:legalizing], model, settings)
    with in_stage(legalize.name):
        refused = legalizer.unsupported(model, settings.target)
    if not refused:
        run_stages(TO_TFLITE[legalizing:], model, settings)
    return refused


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
