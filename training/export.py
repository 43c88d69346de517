"""Writes a trained network as ONNX, and checks that the file gives the network's answers."""

import logging
import warnings
from collections.abc import Iterator, Sequence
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

FLOAT_TOLERANCE = 1e-3
"""The most that any probability may differ between torch and the float32 file."""
INT8_TOLERANCE = 0.03
"""The most probability that int8 may move, on average. Past it, the float32 file is kept."""


def export_finder(network: Any, path: Path, pictures: Sequence[Picture]) -> dict[str, Any]:
    """Returns the result of the parity check."""
    write_network(network, path, pictures[0], ["odds"], None)
    wanted, got = (np.tanh(odds / 2) / 2 for odds in _both(network, path, pictures))
    return {"precision": "float32", "largest_difference": _parity(wanted, got)}


def export_classifier(
    network: Any, path: Path, pictures: Sequence[Picture], *, int8: bool
) -> dict[str, Any]:
    """Returns the result of the parity check. The file takes pictures of any size."""

    def probabilities(file: Path) -> list[NDArray[np.float64]]:
        return [softmax(evidence[:, :, :-1].mean(1)) for evidence in _both(network, file, pictures)]

    any_size = {1: torch.export.Dim.DYNAMIC, 2: torch.export.Dim.DYNAMIC}
    write_network(network, path, pictures[0], ["evidence", "features"], (any_size,))
    parity = {"precision": "float32", "largest_difference": _parity(*probabilities(path))}
    if not int8:
        return parity
    with TemporaryDirectory(dir=path.parent) as scratch:
        small = Path(scratch, path.name)
        _quantise(path, small)
        wanted, got = probabilities(small)
        moved = float(np.abs(wanted - got).sum(1).mean() / 2)
        if moved <= INT8_TOLERANCE:
            small.replace(path)
            parity["precision"] = "int8"
    return parity | {"probability_moved_by_int8": round(moved, 4)}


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
