"""Serves a heavy detector in 8-bit integers, where `val` shows that it loses nothing by it."""

from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from types import SimpleNamespace
from typing import Any

import numpy as np

from dermaflow.imaging.pictures import load_picture
from dermaflow.models.boxes import BoxModel
from dermaflow.models.card import Card, DetectorCard, sha256
from dermaflow.training.datasets.folders import Tell
from dermaflow.training.outcomes import Outcomes
from dermaflow.training.samples import Sample
from dermaflow.training.single import finish, look_over
from dermaflow.training.survey import Seen, mode_of, renderer

MAP_TOLERANCE = 0.01
EXAMPLES = 32
"""The number of training pictures on which each layer's range is measured."""
LEAST_YOLO_SIDE = 320
"""Below it, and in SSDLite at any size, converting between the types costs what int8 gains."""
OPERATORS = ["Conv", "Relu", "Sigmoid", "Mul", "Add", "Concat", "MaxPool", "Split", "Resize"]
LIMIT = "A detector cannot tell when a picture is unlike those that it learned from."


def finish_detector(
    draft: DetectorCard, out: Path, training: Sequence[Sample], val: Sequence[Sample], tell: Tell
) -> Card:
    """Chooses the precision, calibrates on `val`, and writes the card."""
    file, name = draft.finder.file, draft.architecture
    draft = draft.model_copy(update={"limits": (*draft.limits, LIMIT)})
    seen = look_over(draft, out, val)
    if name == "ssd" or (name != "ssdlite" and draft.finder.width >= LEAST_YOLO_SIDE):
        with TemporaryDirectory(dir=out) as scratch:
            small = Path(scratch, file)
            quantise(out / file, small, _feeds(draft, out, training))
            shrunk = draft.model_copy(update={"sha256": {file: sha256(small)}})
            shrunk_seen = look_over(shrunk, small.parent, val)
            lost = _map(draft, seen) - _map(shrunk, shrunk_seen)
            if kept := lost <= MAP_TOLERANCE:
                small.replace(out / file)
                draft, seen = shrunk, shrunk_seen
        if not np.isnan(lost):
            served = "int8" if kept else "float32"
            tell(f"int8 changes mAP50-95 on val by {-lost:+.3f}, so it is served as {served}.")
            facts = {"served_as": served, "map_lost_by_int8": round(lost, 4)}
            draft = draft.model_copy(update={"training": draft.training | facts})
    return finish(draft, out, training, val, seen)


def quantise(source: Path, target: Path, feeds: Sequence[dict[str, Any]]) -> None:
    import onnx
    from onnxruntime import quantization

    from dermaflow.training.export import quietly

    remaining = iter(feeds)
    with quietly():
        quantization.quantize_static(
            source,
            target,
            SimpleNamespace(get_next=lambda: next(remaining, None)),
            op_types_to_quantize=OPERATORS,
            nodes_to_exclude=_decoding(onnx.load(source).graph),
            activation_type=quantization.QuantType.QUInt8,
            per_channel=True,
            # Seven bits, because eight overflow on processors that have no VNNI.
            reduce_range=True,
        )


def _decoding(graph: Any) -> list[str]:
    """The head's last convolutions and all after them: boxes and scores need their precision."""
    makers = {output: node for node in graph.node for output in node.output}
    # A YOLO decodes its boxes with a convolution too: a weighted mean, with one output.
    means = {weights.name for weights in graph.initializer if weights.dims[:1] == [1]}
    found, waiting = {}, [output.name for output in graph.output]
    while waiting:
        node = makers.get(waiting.pop())
        if node and node.name not in found:
            found[node.name] = node
            learned = node.op_type == "Conv" and (len(node.input) > 2 or node.input[1] not in means)
            if not learned and node.op_type != "Shape":
                waiting += node.input
    return list(found)


def _feeds(card: DetectorCard, folder: Path, samples: Sequence[Sample]) -> list[dict[str, Any]]:
    model, render = BoxModel(folder, card=card), renderer(card.input, mode_of(card))
    chosen = np.random.default_rng(0).permutation(len(samples))[:EXAMPLES]
    return [model.feed(render(load_picture(samples[index].path)))[0] for index in chosen]


def _map(card: Card, seen: Sequence[Seen]) -> float:
    return Outcomes(card, "live", seen).box_scores(np.arange(len(seen)))["box_map50_95"]
