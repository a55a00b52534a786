"""Executes graphs op by op. Quantized ops compute on real values and round their results."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tucano import ops
from tucano.errors import UnsupportedError, VerificationError
from tucano.ir import Array, Graph, Op, Value
from tucano.ir.liveness import Liveness


class Evaluator:
    """Holds a model's variables, tables and recurrent state from one call to the next."""

    def __init__(self, observe: Callable[[Value, Array], None] | None = None) -> None:
        """`observe` is called with each result of each op."""
        self._observe = observe
        self._resources: dict[object, Any] = {}
        self._states: dict[Value, Array] = {}
        self._initialized: set[Graph] = set()
        self._random = np.random.default_rng(0)

    def run(self, graph: Graph, inputs: Sequence[Array]) -> list[Array]:
        """The graph's outputs, for an array for each input. Quantized ones are their integers."""
        arrays = dict(zip(graph.inputs, inputs, strict=True))
        liveness = Liveness(graph)

        def read(value: Value) -> Array:
            return arrays[value] if value.constant is None else value.constant.numpy()

        for op in graph:
            results = self._execute(op, [None if v is None else read(v) for v in op.inputs])
            for value, result in zip(op.outputs, results, strict=True):
                arrays[value] = result
                if self._observe:
                    self._observe(value, result)
            for value in liveness.ending_at(op):
                del arrays[value]
        return [read(value) for value in graph.outputs]

    def _execute(self, op: Op, inputs: list[Any]) -> list[Any]:
        try:
            with np.errstate(all="ignore"):
                results = self._execute_stateful(op, inputs)
                return self._compute(op, inputs) if results is None else results
        except NotImplementedError:
            cause = f"the NumPy evaluator cannot run {op.name}"
            remedy = "Install TensorFlow to use it as the reference."
            raise UnsupportedError(cause, remedy, node=op.label) from None
        except (ArithmeticError, LookupError, ValueError) as error:
            cause = f"{op.name} fails on these inputs: {error}"
            raise VerificationError(
                cause, "Give real inputs with --data.", node=op.label
            ) from error

    def _compute(self, op: Op, inputs: list[Any]) -> list[Any]:
        for i, value in enumerate(op.inputs):
            if value and (q := value.type.quantization) and value not in self._states:
                inputs[i] = q.dequantize(inputs[i])
        results = op.evaluate(*inputs)
        pairs = zip(op.outputs, results if isinstance(results, list) else [results], strict=True)
        return [
            value.type.quantization.quantize(np.asarray(result), value.dtype)
            if value.type.quantization
            else np.asarray(result).astype(value.dtype.numpy, copy=False)
            for value, result in pairs
        ]

    def _execute_stateful(self, op: Op, inputs: list[Any]) -> list[Any] | None:
        """The ops that need more than their operands. A resource is a key of `_resources`."""
        match op:
            case ops.If():
                return self.run(op.then_subgraph if inputs[0] else op.else_subgraph, inputs[1:])
            case ops.While():
                while self.run(op.cond_subgraph, inputs)[0]:
                    inputs = self.run(op.body_subgraph, inputs)
                return inputs
            case ops.StableHloComposite():
                return self.run(op.decomposition_subgraph, inputs)
            case ops.CallOnce():
                if op.init_subgraph not in self._initialized:
                    self._initialized.add(op.init_subgraph)
                    self.run(op.init_subgraph, [])
                return []
            case ops.StateTensor():
                if not op.persistent or op.output not in self._states:
                    self._states[op.output] = np.zeros(op.type.static_shape or (), np.float32)
                return [self._states[op.output]]
            case ops.VarHandle():
                return [(op.container, op.shared_name)]
            case ops.ReadVariable():
                return [self._resources[inputs[0]]]
            case ops.AssignVariable():
                self._resources[inputs[0]] = inputs[1]
                return []
            case ops.Hashtable():
                return [op.table_id]
            case ops.HashtableImport():
                pairs = zip(inputs[1].ravel().tolist(), inputs[2].ravel().tolist(), strict=True)
                self._resources.setdefault(inputs[0], dict(pairs))
                return []
            case ops.HashtableFind():
                table, keys, default = self._resources[inputs[0]], inputs[1], inputs[2].item(0)
                found = [table.get(key, default) for key in keys.ravel().tolist()]
                return [np.array(found, op.output.dtype.numpy).reshape(keys.shape)]
            case ops.HashtableSize():
                return [np.array([len(self._resources[inputs[0]])], np.int64)]
            case ops.RandomUniform():
                return [self._random.random(inputs[0].tolist(), np.float32)]
            case ops.RandomStandardNormal():
                return [self._random.standard_normal(inputs[0].tolist(), np.float32)]
            case ops.Multinomial():
                logits, count = inputs
                noise = self._random.gumbel(size=(len(logits), count.item(), logits.shape[1]))
                return [(logits[:, None] + noise).argmax(-1).astype(op.dtype.numpy)]
        return None
