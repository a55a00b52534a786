"""What to change: findings about a model, each with the flags that act on it."""

from __future__ import annotations

import shlex
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

from tucano import ops
from tucano.backends.report import costs
from tucano.backends.report.nodes import Nodes
from tucano.backends.report.subject import Subject
from tucano.errors import UnsupportedError
from tucano.ir import DType, Graph, Model, Op
from tucano.ir.clone import clone
from tucano.ops.work import multiply_adds
from tucano.passes.memory.arena import arena_bytes
from tucano.passes.memory.fitting import fit_arena
from tucano.passes.optimize.loops.loop import Loop
from tucano.targets.gpu import GPU
from tucano.targets.litert import LiteRT
from tucano.targets.placement import Partitioning, partitioned
from tucano.targets.target import Target
from tucano.targets.xnnpack import XNNPACK

if TYPE_CHECKING:
    from tucano.passes.quantize.report import LayerQuality

# Converts a copy of a model for the GPU. Returns None if that is refused.
GpuTrial: TypeAlias = Callable[[Model, LiteRT], Model | None]

# Larger models are spared the trials, for their time.
_MOST_TRIED, _MOST_PATCHED = 3000, 300
_OPERATORS_IN_STEP = 12
_SMALLER_ARENA = 0.75
_FEWEST_BYTES = 16_000
_LEAST_SHARE_OF_TIME = 0.1
_LAYERS = ops.Affine, ops.BatchMatMul, ops.Cell, ops.Gather, ops.GatherNd
_SAMPLES = "--calibration samples.npz"


class Advice(NamedTuple):
    finding: str
    # What the flags do about it.
    effect: str
    flags: str
    nodes: Sequence[int] = ()


def keep_float_flag(layer: LayerQuality, subject: Subject) -> str | None:
    """The flag that keeps this layer in float, unless it is, or may not be."""
    if "--integer-only" in subject.flags or layer.precision == "float":
        return None
    return f"--keep-float{'=' if layer.node.startswith('-') else ' '}{shlex.quote(layer.node)}"


def advise(
    model: Model,
    subject: Subject,
    nodes: Nodes,
    placed: Mapping[Target, Partitioning],
    layer_nodes: Sequence[Sequence[int]],
    try_on_gpu: GpuTrial,
) -> Iterator[Advice]:
    """The most pressing first. `layer_nodes` has the nodes of each quantized layer."""
    target = subject.target
    if not isinstance(target, LiteRT) or model.bound_by:
        return
    yield from _on_accuracy(subject, layer_nodes)
    yield from _on_size(model, subject, target, nodes)
    if target.has_static_arena:
        yield from _on_float_inputs(model, subject, nodes)
        yield from _on_arena(model, subject)
    elif target.is_current and not target.prefers_gpu:
        yield from _on_int16(model, subject)
        yield from _on_xnnpack(subject, nodes, placed[XNNPACK].left)
        on_gpu = placed[GPU]
        size = sum(map(_unrolled_size, {signature.graph for signature in model.signatures}))
        is_worth_trying = on_gpu.left and size <= _MOST_TRIED
        if is_worth_trying and (rewritten := try_on_gpu(model, target)):
            yield from _on_gpu(subject, nodes, on_gpu, partitioned(rewritten, GPU))


def _on_accuracy(subject: Subject, layer_nodes: Sequence[Sequence[int]]) -> Iterator[Advice]:
    if (report := subject.quantization) is None:
        if subject.scheme in ("dynamic", "int4"):
            effect = "With samples it is measured, and the layers that need it are widened."
            yield Advice("Nothing has measured what quantizing cost in accuracy.", effect, _SAMPLES)
        return
    flags = {id(layer): keep_float_flag(layer, subject) for layer in report.noisiest()}
    blamed = [(i, layer) for i, layer in enumerate(report.layers) if flags.get(id(layer))]
    if report.is_noisy and blamed:
        share = sum(layer.effect or 0 for _, layer in blamed)
        count = "One layer makes" if len(blamed) == 1 else f"{len(blamed)} layers make"
        yield Advice(
            f"{count} {share:.0%} of the noise in the worst output.",
            "This keeps that part in float.",
            " ".join(dict.fromkeys(filter(None, flags.values()))),
            [node for i, _ in blamed for node in layer_nodes[i][-1:]],
        )
    if not report.held_out:
        finding = "The result was judged on the samples that it was fitted to, which flatters it."
        yield Advice(finding, "Give about a hundred.", _SAMPLES)
    if report.widening and "--save-plan" not in subject.flags:
        finding = "The search widened operators, and on other samples it may choose others."
        yield Advice(finding, "Save its choice, for --plan to repeat.", "--save-plan plan.toml")


def _on_size(model: Model, subject: Subject, target: LiteRT, nodes: Nodes) -> Iterator[Advice]:
    values = (x for op in model.ops() for x in (*op.operands, *op.outputs))
    if subject.scheme or any(x.type.quantization for x in values):
        return
    layers = [
        nodes.of_op[op]
        for op in model.ops()
        if isinstance(op, _LAYERS) and costs.precision(op) == "float"
    ]
    weights = sum(nodes.nodes[node]["bytes"] for node in layers)
    if weights < _FEWEST_BYTES:
        return
    if target.has_static_arena:
        effect, flags = "In int8 they and the tensors take a quarter.", f"int8 {_SAMPLES}"
    elif target.prefers_gpu:
        effect, flags = "In float16, which the GPU computes in, they take half.", "float16"
    else:
        effect, flags = "In int8 the large ones take a quarter. That needs no samples.", "dynamic"
    finding = f"Layers hold {weights:,} bytes of float32 weights."
    heaviest = sorted(layers, key=lambda node: -nodes.nodes[node]["bytes"])
    yield Advice(finding, effect, f"--quantize {flags}", heaviest)


def _on_float_inputs(model: Model, subject: Subject, nodes: Nodes) -> Iterator[Advice]:
    main = model.main
    ends = [user for x in main.inputs for user in x.users if isinstance(user, ops.Quantize)]
    ends = [op for op in ends if op.x.dtype is DType.FLOAT32 and op.output.dtype is DType.INT8]
    if ends and subject.scheme == "int8":
        finding = "The inputs are floats, which take four times the RAM and are rounded at once."
        effect = "The app then passes and gets int8."
        yield Advice(finding, effect, "--io-type int8", [nodes.of_op[op] for op in ends])


def _on_arena(model: Model, subject: Subject) -> Iterator[Advice]:
    if model.memory_plan is None or "--max-arena" in subject.flags:
        return
    arena = arena_bytes(model)
    if arena < _FEWEST_BYTES or len(list(model.ops())) > _MOST_PATCHED:
        return
    kibibytes, patched = int(_SMALLER_ARENA * arena) >> 10, clone(model)
    try:
        fit_arena(patched, kibibytes << 10, lambda _: 0)
    except UnsupportedError:
        return
    before, after = (sum(map(multiply_adds, each.ops())) for each in (model, patched))
    cost = f"{after / max(before, 1) - 1:.1%} more multiply-adds"
    yield Advice(
        f"The arena of {arena:,} bytes can be a quarter smaller.",
        f"In a trial, running layers in patches did that for {cost}. A lower bound may work too.",
        f"--max-arena {kibibytes}K",
    )


def _on_int16(model: Model, subject: Subject) -> Iterator[Advice]:
    if subject.scheme != "int16x8":
        return
    ends = [x for each in model.signatures for x in (*each.graph.inputs, *each.graph.outputs)]
    has_int16_ends = any(x.dtype is DType.INT16 and x.type.quantization for x in ends)
    yield Advice(
        "XNNPACK takes nothing on 16 bits, so on a phone this is slower than float.",
        f"There, 8 bits with widened layers are faster.{_leave_out('--plan', subject)}",
        "--quantize int8 --io-type int8" if has_int16_ends else "--quantize int8",
    )


def _leave_out(flag: str, subject: Subject) -> str:
    return f" Leave {flag} out." if flag in subject.flags else ""


def _on_xnnpack(subject: Subject, nodes: Nodes, left: Mapping[Op, str]) -> Iterator[Advice]:
    if subject.scheme != "int8" or "--integer-only" in subject.flags:
        return
    slow = [op for op, reason in left.items() if "only on floats" in reason]
    slow = [op for op in slow if costs.precision(op) == "int8"]
    numbers = [nodes.of_op[op] for op in slow]
    total = sum(node.get("time", 0) for node in nodes.nodes) or 1
    if (share := sum(nodes.nodes[x]["time"] for x in numbers) / total) >= _LEAST_SHARE_OF_TIME:
        yield Advice(
            f"An estimated {share:.0%} of the time is in operators that XNNPACK leaves in int8.",
            "It takes them in float, with a conversion on each side. Time both on your device.",
            " ".join(f"--keep-float {kind}" for kind in dict.fromkeys(op.name for op in slow)),
            numbers,
        )


def _unrolled_size(graph: Graph) -> int:
    """About how many operators it has once its loops and recurrent layers are written out."""

    def size(op: Op) -> int:
        if isinstance(op, ops.While) and isinstance(trips := Loop(op).trips, int):
            return trips * _unrolled_size(op.body_subgraph)
        if isinstance(op, ops.Cell):
            steps = [size for size in (op.data.type.shape or ())[:-1] if isinstance(size, int)]
            return max(steps, default=1) * _OPERATORS_IN_STEP
        return sum(map(_unrolled_size, op.subgraphs)) or 1

    return sum(map(size, graph))


def _on_gpu(
    subject: Subject, nodes: Nodes, placed: Partitioning, tried: Partitioning
) -> Iterator[Advice]:
    if len(tried.left) >= len(placed.left):
        return
    outcome = f"all but {len(tried.left):,}" if tried.left else "all"
    yield Advice(
        f"The GPU leaves {len(placed.left):,} of the {len(placed.operators):,} operators.",
        f"A trial with this flag, which fixes the shapes, gave {len(tried.operators):,} operators,"
        f" and the GPU took {outcome}.{_leave_out('--sparse', subject)}",
        "--target-runtime gpu",
        [nodes.of_op[op] for op in placed.left],
    )
