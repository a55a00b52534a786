"""Sequential models that were saved as bare lists, and those that start with a Merge of others."""

from __future__ import annotations

from typing import Any

from tucano.frontends.keras.architecture import entries_in

Entry = dict[str, Any]


def _is_list(entry: Entry) -> bool:
    return entry["class_name"] == "Sequential" and isinstance(entry["config"], list)


def _layers(entry: Entry) -> list[Entry]:
    config = entry["config"]
    return list(config if isinstance(config, list) else config["layers"])


def name_sequentials(model: Entry) -> None:
    """Within another Sequential, one had no name. That of its first layer tells it from others."""
    for entry in filter(_is_list, entries_in(model["config"])):
        first = entry
        while _is_list(first) and first["config"]:
            first = first["config"][0]
        if first is not entry:
            entry.setdefault("name", f"{first['config']['name']}_sequential")


def _has_branches(entry: Entry) -> bool:
    if entry["class_name"] != "Sequential" or not (layers := _layers(entry)):
        return False
    return layers[0]["class_name"] == "Merge" and "layers" in layers[0]["config"]


def connect_branches(model: Entry) -> None:
    """Make Functional models of those, with the layers in the order of their weights."""
    for entry in list(entries_in(model)):
        if _has_branches(entry):
            graph = _Graph()
            outputs = [graph.add_model(entry)]
            config = {"layers": list(graph.layers.values()), "input_layers": graph.inputs}
            entry.update(class_name="Model", config=config | {"output_layers": outputs})


class _Graph:
    def __init__(self) -> None:
        self.layers: dict[str, Entry] = {}
        self.inputs: list[list[Any]] = []

    def add_model(self, model: Entry) -> list[Any]:
        """Returns its output. Each branch has inputs of its own."""
        layers = _layers(model) if model["class_name"] in ("Sequential", "Model") else [model]
        if model["class_name"] == "Model":
            self.layers |= {layer["name"]: layer for layer in layers}
            self.inputs += model["config"]["input_layers"]
            return list(model["config"]["output_layers"][0])
        if _has_branches(model):
            options = dict(layers[0]["config"])
            given = [self.add_model(branch) for branch in options.pop("layers")]
            layers[0] = layers[0] | {"config": options}
        else:
            given = [self._add_input(layers[0])]
        for layer in layers:
            if layer["class_name"] != "InputLayer":
                given = [self._call(layer, given)]
        return given[0]

    def _add_input(self, first: Entry) -> list[Any]:
        while first["class_name"] in ("Sequential", "Model"):
            first = _layers(first)[0]
        options = first["config"]
        name = f"{options['name']}_input"
        name += f"_{len(self.inputs)}" if name in self.layers else ""
        dtype = options.get("input_dtype") or options.get("dtype")
        config = {
            "name": name,
            "batch_input_shape": options.get("batch_input_shape"),
            "dtype": dtype,
        }
        self.layers[name] = {"class_name": "InputLayer", "name": name, "config": config}
        self.inputs.append([name, 0, 0])
        return [name, 0, 0]

    def _call(self, layer: Entry, given: list[list[Any]]) -> list[Any]:
        name = layer.get("name") or layer["config"]["name"]
        calls = self.layers.setdefault(name, layer | {"name": name, "inbound_nodes": []})
        calls["inbound_nodes"].append(given)
        return [name, len(calls["inbound_nodes"]) - 1, 0]
