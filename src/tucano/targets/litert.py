"""Today's LiteRT: the default target, and the base of every other that runs a .tflite."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import ClassVar

from tucano import ops
from tucano.ir import DType, Graph, Model, Note, Op, Quantization, TensorType
from tucano.targets import requirements
from tucano.targets.gpu import GPU
from tucano.targets.kernel_faults import KERNELS
from tucano.targets.kernels import broadcast_rank, kernel_of, runs
from tucano.targets.partition import operators
from tucano.targets.releases import builtin_name
from tucano.targets.speeds import PHONE, Speeds
from tucano.targets.target import Check, Target, objects_to
from tucano.targets.xnnpack import XNNPACK

_WITHOUT_BUILTIN = ops.Erf, ops.Erfc, ops.MediaPipeOp, ops.Softplus
# These kernels read int64 indices too, in every release that has them.
_READ_INT64 = (
    ops.Gather, ops.GatherNd, ops.Tile, ops.Fill, ops.BroadcastTo, ops.ReverseSequence,
    ops.ArgReduction, ops.MirrorPad, ops.Slice, ops.SparseToDense,
)  # fmt: skip


class LiteRT(Target):
    """The limits of its kernels are in `kernels`. A subclass's checks add to those.

    The reason that a check gives follows the op's name, as in "takes no negative axes".
    """

    name = "LiteRT"
    # The value of `--target-runtime` that chooses a subclass.
    option: ClassVar[str | None] = None
    # What may take over parts of a model, so that their faults are to be avoided too.
    delegates: ClassVar[tuple[Target, ...]] = (XNNPACK, GPU)
    # The delegate that should get every op. It takes only integers, and no control flow.
    npu: ClassVar[Target | None] = None
    # What the model is meant to run on, if not the CPU. The summary tells what that leaves.
    accelerator: ClassVar[Target | None] = None
    # CompiledModel refuses the fused ops.
    prefers_loops = True
    # Whether every size has to be known. An open batch becomes 1 then.
    static_shapes: ClassVar[bool] = False
    # Whether what the GPU accelerator leaves to the CPU is rewritten, even at a cost on the CPU.
    prefers_gpu: ClassVar[bool] = False
    # Whether all tensors lie in one arena of the application's, planned before the first call.
    # Shapes are static then, and a constant is cheaper than the same tensor computed.
    has_static_arena: ClassVar[bool] = False
    # The most inputs of a CONCATENATION, and the highest rank of any computation, if limited.
    most_concatenated: ClassVar[int | None] = None
    greatest_tensor_rank: ClassVar[int | None] = None
    # Whether a dense layer with a scale per channel has costs, so that it should be the exception.
    dense_scales_are_dear: ClassVar[bool] = False
    # The integer LSTM's tanh takes a cell state of up to six integer bits.
    largest_cell_state: ClassVar[float] = 64.0
    # The scale at which its activations read the gates.
    lstm_gate_scale: ClassVar[float] = 2.0**-12
    # For choosing which ops to widen.
    speeds: ClassVar[Speeds] = PHONE

    def __init__(self, *, custom_ops: bool = False, flex_ops: bool = False) -> None:
        """The options tell whether the app brings kernels of its own, and the Flex delegate."""
        self.custom_ops = custom_ops
        self.flex_ops = flex_ops

    @property
    def engines(self) -> tuple[Target, ...]:
        """All that may run an op, so that a model has to be right on each."""
        return KERNELS, *self.delegates

    @property
    def plans_arena(self) -> bool:
        """Whether the order of the ops and the places of their tensors are ours to choose."""
        return self.has_static_arena and self.npu is None  # else its compiler chooses

    @property
    def is_current(self) -> bool:
        """Whether it runs all that today's kernels run, which few subclasses do.

        Any other target gets fallbacks, and only the ranks and index types that all releases take.
        """
        return type(self) is LiteRT

    @property
    def relies_on_xnnpack(self) -> bool:
        """Whether today's XNNPACK is what runs a model, so that its forms are the fast ones."""
        return self.is_current and XNNPACK in self.delegates and not self.prefers_gpu

    def has(self, kind: type[Op]) -> bool:
        return not issubclass(kind, _WITHOUT_BUILTIN)

    def remedy(self, model: Model) -> str:
        """What to do about a finished model that it cannot run."""
        return "Cut those nodes off with --input and --output."

    def _reasons(self, op: Op, *kinds: str) -> Iterator[str]:
        for reason in super()._reasons(op, *kinds):
            yield f"{builtin_name(op) or op.name} {reason}"

    @objects_to
    def block_axes(self, op: ops.BatchShuffle) -> str | None:
        (count,) = op.block_shape.dims(1)
        fits = count in (1, 2) and (op.x.type.shape is None or op.x.rank == count + 2)
        return None if fits else "takes one or two block axes, between a batch and a depth"

    @objects_to
    def fake_quant_ranges(self, op: ops.FakeQuant) -> str | None:
        if op.is_encoding:
            return "would shift the range and round ties differently"
        is_plain = op.axis is None and not op.narrow_range and op.parameters().scale.item() > 0
        return None if is_plain else "has one range, which is neither narrow nor empty"

    @objects_to
    def scatter_region(self, op: ops.StableHloScatter) -> str | None:
        region = op.update_computation_subgraph
        is_known = all(isinstance(inner, ops.StableHloElementwise) for inner in region)
        return None if is_known else "takes only a StableHLO op in its region"

    def any_engine_finds(self, check: Check, op: Op) -> bool:
        """Whether the check belongs to one of its `engines`, and fires on the op there."""
        return any(engine.finds(check, op) for engine in self.engines if check in engine.checks)

    def left_out(self, graph: Graph) -> dict[Op, str]:
        """Nothing else would run an op here, so one that it gets wrong counts too."""
        return {op: reason for op in operators(graph) if (reason := self.objection(op))}

    def is_delegated(self, kind: type[Op]) -> bool:
        """Whether the delegate that it applies by default takes ops of this class."""
        return XNNPACK in self.delegates and XNNPACK.has(kind)

    def has_hybrid(self, kind: type[Op]) -> bool:
        """Whether the op takes int8 weights with float activations."""
        return True

    def runs_hybrid(self, op: Op) -> bool:
        """Whether this float op could be given int8 weights, in the form that it has."""
        is_grouped = isinstance(op, ops.Affine) and op.is_grouped
        has_peepholes = isinstance(op, ops.LstmBase) and any(op.cell.peepholes)
        return self.has_hybrid(type(op)) and not is_grouped and not has_peepholes

    def miscomputes_hybrid(self, op: Op) -> str | None:
        """What it is about this float op that its hybrid kernel gets wrong, as an adjective."""
        # That kernel runs the sequence once for each step, and never resets the state.
        is_wrong = isinstance(op, ops.BidirectionalSequenceRnn) and op.time_major
        return "time-major" if is_wrong else None

    def is_slow_as_hybrid(self, kind: type[Op]) -> bool:
        """Whether int8 weights would cost the op its delegate. It is several times slower then."""
        return XNNPACK in self.delegates and not XNNPACK.has_hybrid(kind)

    def objection_to_precision(self, activations: DType, weights: DType) -> str | None:
        """Why it runs no op at all with these types."""
        return None

    def has_integer_kernel(self, op: Op, dtype: DType) -> bool:
        """Whether the op's kind has a kernel for quantized activations of this type.

        `objection_to_quantizing` has the last word, once the op is built.
        """
        return (kernel := kernel_of(op)) is not None and dtype in kernel.quantized

    def wants_int8_for_uint8(self, kind: type[Op]) -> bool:
        """Whether a quantized uint8 op that it objects to should be computed in int8."""
        return False

    def has_int4_weights(self, op: ops.Affine) -> bool:
        """Whether it runs this layer, which has int4 weights and integer activations."""
        has_kernel = isinstance(op, ops.FullyConnected | ops.Conv2D)
        # With int16, that kernel reads the packed bytes as int8.
        has_kernel |= isinstance(op, ops.DepthwiseConv2D) and op.x.dtype is DType.INT8
        return has_kernel and self.npu is None and not self.objection(op)

    def objection_to_integer_lstm(self, op: ops.SequenceLstm) -> str | None:
        """Why this float op has a form that the integer kernel lacks."""
        return None if op.activation is ops.Activation.TANH else "the integer kernel has only tanh"

    def objection_to_sum(self, operand_scales: Iterable[float], scale: float) -> str | None:
        """Why an integer ADD or SUB cannot give a result of this scale."""
        # Past this, one step of an operand is the result's whole range, and the kernel may abort.
        is_coarse = any(operand > 255 * scale for operand in operand_scales)
        return "its operands are far coarser than its result" if is_coarse else None

    def adds_integers(self, dtype: DType) -> bool:
        """Whether it adds quantized tensors of this type, whatever their scales."""
        graph = Graph()
        x = graph.add_input(TensorType(dtype, (1,), Quantization(1.0)))
        add = ops.Add(x, x, pot_scale_int16=False)
        graph.insert(add, [x.type])
        return self.objection_to_quantizing(add) is None

    def requantizes(self, source: DType, result: DType) -> bool:
        """Whether one QUANTIZE goes from one integer type to the other."""
        if source.bits == result.bits:
            return True
        return self.is_current and (source, result) != (DType.INT16, DType.UINT8)

    @property
    def reads_bias_type(self) -> bool:
        """Whether a layer's options name the type of its bias. If not, int16 implies int64."""
        return True

    @property
    def dequantizes_weights(self) -> bool:
        """Whether int8 weights may be stored for a float op, and expanded when the model runs."""
        return not self.has_static_arena  # which would have to hold the floats

    def has_per_channel(self, kind: type[Op], *, hybrid: bool) -> bool:
        """Whether the op's int8 weights may have a scale for each output channel."""
        return True

    def reads_indices(self, op: Op, dtype: DType) -> bool:
        """Whether the op's kernel takes its sizes, axes and indices in a type besides int32."""
        if dtype is DType.INT64:
            return isinstance(op, _READ_INT64) or (self.is_current and isinstance(op, ops.Padder))
        return dtype is DType.INT16 and self.is_current and isinstance(op, ops.TopK)

    def greatest_rank(self, op: Op) -> int | None:
        """The highest rank at which the op runs. None if there is no limit."""
        if (kernel := kernel_of(op)) is None:
            return None
        own = kernel.max_rank if self.is_current else kernel.portable_rank
        delegated = XNNPACK.greatest_rank(op) if XNNPACK in self.delegates else None
        return min(filter(None, [own, delegated]), default=None)

    def objection_to_quantizing(self, op: Op) -> str | None:
        """Why an op that the quantizer has put on integers has to stay in float after all."""
        return self.objection(op)

    def model_objections(self, model: Model) -> list[tuple[str, str]]:
        """The reasons against a model that are about no single op, each with a tensor's name."""
        return []

    def required_runtime(self, model: Model) -> tuple[str, str] | None:
        if model.bound_by or model.is_compressed:  # no stock release runs it
            return None
        return requirements.required_runtime(model)

    def app_needs(self, model: Model) -> dict[str, list[str]]:
        return requirements.app_needs(model)

    def cautions(self, model: Model) -> list[Note]:
        """What the user should know about a finished model, although it runs."""
        return []

    def instructions(self, model: Model) -> list[str]:
        """What an application has to do to run the model, as notices for the user."""
        return []

    def reason_to_avoid(self, op: Op) -> str | None:
        if reason := super().reason_to_avoid(op):
            return reason
        if (kernel := kernel_of(op)) is None:
            return f"{op.name} has no kernel"
        if not runs(type(op), op.data.type):
            return f"{op.name} has no kernel for {op.data.dtype}"
        if kernel.portable_rank and broadcast_rank(op) > kernel.portable_rank:
            return f"{op.name} would have too high a rank"
        return None
