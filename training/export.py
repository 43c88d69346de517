"""Writes a trained network as ONNX, and checks that the file gives the network's answers."""

import logging
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import onnx
import torch
from numpy.typing import NDArray

from dermaflow.models.framing import Picture
from dermaflow.models.reading import softmax
from dermaflow.models.session import open_network
from dermaflow.training.recipes import Precision

FLOAT_TOLERANCE = 1e-3
"""The most that any probability may differ between torch and the float32 file."""
SHRINKING_TOLERANCE = 0.03
"""The most probability that a smaller file may move, on average. Past it, float32 is kept."""

Probabilities = Callable[[Path], list[NDArray[np.float64]]]
"""From torch and from a file, with the classes along the last axis."""


def export_finder(
    network: Any, path: Path, pictures: Sequence[Picture], precision: Precision = "float32"
) -> dict[str, Any]:
    """Returns the result of the parity check."""

    def probabilities(file: Path) -> list[NDArray[np.float64]]:
        return [softmax(np.stack([odds, 0 * odds], -1)) for odds in _both(network, file, pictures)]

    write_network(network, path, pictures[0], ["odds"], None)
    return _check_and_shrink(path, probabilities, precision)


def export_classifier(
    network: Any, path: Path, pictures: Sequence[Picture], precision: Precision = "float32"
) -> dict[str, Any]:
    """Returns the result of the parity check. The file takes pictures of any size."""

    def probabilities(file: Path) -> list[NDArray[np.float64]]:
        return [softmax(evidence[:, :, :-1].mean(1)) for evidence in _both(network, file, pictures)]

    any_size = {1: torch.export.Dim.DYNAMIC, 2: torch.export.Dim.DYNAMIC}
    write_network(network, path, pictures[0], ["evidence", "features"], (any_size,))
    return _check_and_shrink(path, probabilities, precision)


def _check_and_shrink(
    path: Path, probabilities: Probabilities, precision: Precision
) -> dict[str, Any]:
    parity = {"precision": "float32", "largest_difference": _parity(*probabilities(path))}
    if precision == "float32":
        return parity
    with TemporaryDirectory(dir=path.parent) as scratch:
        small = Path(scratch, path.name)
        (_quantise if precision == "int8" else _halve)(path, small)
        wanted, got = probabilities(small)
        moved = float(np.abs(wanted - got).sum(-1).mean() / 2)
        if moved <= SHRINKING_TOLERANCE:
            small.replace(path)
            parity["precision"] = precision
    return parity | {f"probability_moved_by_{precision}": round(moved, 4)}


def export_detector(
    network: Any, path: Path, pictures: Sequence[Picture], *, any_size: bool
) -> dict[str, Any]:
    """Returns the result of the parity check."""
    sides = {1: torch.export.Dim.DYNAMIC, 2: torch.export.Dim.DYNAMIC}
    write_network(network, path, pictures[0], ["boxes"], (sides,) if any_size else None)
    side = max(pictures[0].shape)
    wanted, got = (
        # An end-to-end head sorts its rows, and near ties may fall either way.
        output[:, 0, 4] if network.end_to_end else np.hstack([output[:, :4] / side, output[:, 4:]])
        for output in _both(network, path, pictures)
    )
    return {"precision": "float32", "largest_difference": _parity(wanted, got)}


def export_gabor(
    network: Any, path: Path, pictures: Picture, texture: NDArray[np.float32]
) -> dict[str, Any]:
    """Returns the result of the parity check."""
    write_network(network, path, pictures[0], ["logits", "odds"], None, texture=texture[0])
    wanted, got = map(softmax, _both(network, path, list(pictures), texture=texture))
    return {"precision": "float32", "largest_difference": _parity(wanted, got)}


def write_network(
    network: Any, path: Path, picture: Picture, outputs: list[str], shapes: Any, **more: Any
) -> None:
    """`more` holds an example of each further input, by its name."""
    with quietly():
        torch.onnx.export(
            network,
            tuple(torch.tensor(part[None]) for part in (picture, *more.values())),
            path,
            input_names=["pictures", *more],
            output_names=outputs,
            dynamic_shapes=shapes,
            opset_version=20,
            dynamo=True,
            external_data=False,
            verbose=False,
        )
    # The exporter notes each node's stack trace, and with it this computer's folders.
    model = onnx.load(path)
    graph = model.graph
    for part in (graph, *graph.node, *graph.input, *graph.output, *graph.value_info):
        del part.metadata_props[:]
    onnx.save(model, path)


def _quantise(source: Path, target: Path) -> None:
    from onnxruntime.quantization import quantize_dynamic

    with quietly():
        # Seven bits, because eight overflow on processors that have no VNNI.
        quantize_dynamic(
            source, target, op_types_to_quantize=["MatMul"], per_channel=True, reduce_range=True
        )


def _halve(source: Path, target: Path) -> None:
    """Stores the filters as float16. ONNX Runtime makes them float32 again as it loads them."""
    model = onnx.load(source)
    for weights in model.graph.initializer:
        if weights.data_type == onnx.TensorProto.FLOAT and len(weights.dims) > 1:
            name, half = weights.name, onnx.numpy_helper.to_array(weights).astype(np.float16)
            weights.CopyFrom(onnx.numpy_helper.from_array(half, f"{name}.half"))
            cast = onnx.helper.make_node("Cast", [weights.name], [name], to=onnx.TensorProto.FLOAT)
            model.graph.node.insert(0, cast)
    onnx.save(model, target)


def _both(
    network: Any, path: Path, pictures: Sequence[Picture], **more: Any
) -> list[NDArray[np.float32]]:
    """The first output for each picture: from torch, and from the file."""
    session = open_network(path, torch.get_num_threads())
    inputs = {"pictures": np.stack(pictures)} | more
    with torch.no_grad():
        output = network(*map(torch.from_numpy, inputs.values()))
    feeds = ({name: part[[i]] for name, part in inputs.items()} for i in range(len(pictures)))
    served = [session.run(None, feed)[0][0] for feed in feeds]
    return [(output[0] if isinstance(output, tuple) else output).numpy(), np.stack(served)]


def _parity(wanted: NDArray[np.floating], got: NDArray[np.floating]) -> float:
    difference = float(np.abs(wanted - got).max())
    if not difference <= FLOAT_TOLERANCE:
        raise RuntimeError(f"the ONNX export differs from the trained network by {difference:.2g}")
    return float(f"{difference:.2g}")


@contextmanager
def quietly() -> Iterator[None]:
    """The exporters' advice is for their own developers; the parity check is what counts."""
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(logging.NOTSET)
