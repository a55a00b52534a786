"""Everything that the page shows, as plain data. It refers to nodes by their numbers."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import asdict

from tucano.backends.report.advice import GpuTrial, advise, keep_float_flag
from tucano.backends.report.memory import memory_facts
from tucano.backends.report.nodes import Facts, Nodes
from tucano.backends.report.subject import Subject
from tucano.ir import Model
from tucano.targets.litert import LiteRT
from tucano.targets.placement import Partitioning, engines_for, partitioned, reasons
from tucano.targets.speeds import PHONE
from tucano.targets.target import Target

_EXAMPLES = 200
_KINDS_OF_NOTE = "warning", "notice", "skipped", "decomposed", "rewritten"


def gather_facts(model: Model, subject: Subject, try_on_gpu: GpuTrial) -> Facts:
    """What the page's scripts read, ready for JSON."""
    target = subject.target
    # What is for TensorFlow, or does not convert, has ops that no engine would ever meet.
    litert = target if isinstance(target, LiteRT) else None
    speeds = litert.speeds if litert else PHONE
    nodes = Nodes(model, speeds, is_as_stored=subject.is_as_stored)
    engines = engines_for(model, litert) if litert else []
    placed = {engine: partitioned(model, engine) for engine in engines}
    required = target.required_runtime(model) if target else None
    release, needed_by = required or (None, None)
    quantization = _quantization(model, subject, nodes)
    layer_nodes = [layer["nodes"] for layer in quantization["layers"]] if quantization else []
    advice = advise(model, subject, nodes, placed, layer_nodes, try_on_gpu)
    return {
        "file": subject.file._asdict(),
        "source": subject.source and subject.source._asdict(),
        "target": target and target.name,
        "processor": litert and speeds.processor,
        "runtime": {"release": release, "culprit": needed_by},
        "needs": target.app_needs(model) if target else {},
        "interface": list(_interface(model, nodes)),
        "nodes": nodes.nodes,
        "graphs": nodes.graphs,
        "advice": [each._asdict() for each in advice],
        "placements": list(_placements(placed, litert, nodes)),
        "memory": litert and memory_facts(model, nodes),
        "notes": list(_notes(model, subject, nodes)),
        "quantization": quantization,
    }


def _interface(model: Model, nodes: Nodes) -> Iterator[Facts]:
    for key, graph, input_keys, output_keys in model.signatures:
        inputs = zip(input_keys, graph.inputs, strict=True)
        outputs = enumerate(zip(output_keys, graph.outputs, strict=True))
        ends = [(name, str(x.type), nodes.of_value[x]) for name, x in inputs]
        ends += [(name, str(y.type), nodes.of_output[graph, i]) for i, (name, y) in outputs]
        yield {"key": key, "ends": ends}


def _placements(
    placed: Mapping[Target, Partitioning], target: LiteRT | None, nodes: Nodes
) -> Iterator[Facts]:
    own = target and (target.accelerator or target)
    # The engine that the model is made for comes first.
    for engine in sorted(placed, key=lambda engine: type(engine) is not type(own)):
        cut = placed[engine]
        yield {
            "engine": engine.name,
            "operators": len(cut.operators),
            "parts": [[nodes.of_op[op] for op in part] for part in cut.parts],
            "left": [
                {"op": kind, "reason": reason, "nodes": [nodes.of_op[op] for op in left]}
                for (kind, reason), left in reasons(cut.left).items()
            ],
        }


def _notes(model: Model, subject: Subject, nodes: Nodes) -> Iterator[Facts]:
    """Each message once. A note knows only source nodes, each with all ops that came of it."""
    made: dict[str, list[int]] = {}
    for op, number in nodes.of_op.items():
        for origin in dict.fromkeys(op.origins):
            made.setdefault(origin, []).append(number)
    names: dict[tuple[str, str], list[str]] = {}
    names |= {("warning", f"Does not convert: {text}"): [] for text in subject.unsupported}
    for kind, message, node in sorted(model.notes, key=lambda x: _KINDS_OF_NOTE.index(x.kind)):
        if subject.source or kind in ("warning", "notice"):
            names.setdefault((kind, message), []).append(node)
    names |= {("notice", text): [] for text in subject.notices}
    for (sort, text), at in names.items():
        known = list(dict.fromkeys(filter(None, at)))[:_EXAMPLES]
        origins = [(name, made.get(name, [])[:_EXAMPLES]) for name in known]
        yield {"kind": sort, "text": text, "count": len(at), "origins": origins}


def _quantization(model: Model, subject: Subject, nodes: Nodes) -> Facts | None:
    if (report := subject.quantization) is None:
        return None
    facts, graphs = asdict(report), [list(graph) for graph in model.graphs()]
    for layer, entry in zip(report.layers, facts["layers"], strict=True):
        found = [nodes.of_op[graphs[i][j]] for i, j in entry.pop("operators")]
        # The last is the one that a link opens: of the layer's own kind, if the result has that.
        entry["nodes"] = sorted(found, key=lambda node: nodes.nodes[node]["op"] == layer.op)
        entry["flag"] = keep_float_flag(layer, subject)
    return facts
