"""Any smooth function of a pixel as a table of all 256³ colours: building, caching, looking up."""

import logging
import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import cv2
import numpy as np
import platformdirs
import xxhash
from numpy.typing import NDArray

from dermaflow.imaging.save.srgb import Floats, Pixels
from dermaflow.imaging.save.writing import whole_file

Table = NDArray[np.uint32]
"""The bytes R, G, B, 0 of each result, at the index that the bytes R, G, B, 0 of its input make."""

FORMAT = 1
"""Raise this whenever the same coefficients would give another table."""
CACHED_TABLES = 8
_ENTRIES = 256**3
_LATTICES = (33, 49, 73, 109, 163, 256)
_TOLERANCE = 0.6
_STRIP_PIXELS = 32_768

log = logging.getLogger(__name__)


def look_up(table: Table, rgb: Pixels, out: Pixels) -> None:
    """Fills `out`. Both pictures are contiguous.

    It works in strips, so that the index and the results stay in the processor's cache between
    steps. That makes it as fast as a compiled loop.
    """
    source, target = rgb.reshape(1, -1, 3), out.reshape(1, -1, 3)
    padded = np.empty((1, _STRIP_PIXELS, 4), np.uint8)
    index = np.empty(_STRIP_PIXELS, np.intp)
    for start in range(0, source.shape[1], _STRIP_PIXELS):
        strip = np.s_[:, start : start + _STRIP_PIXELS]
        count = source[strip].shape[1]
        words = padded.view("<u4").ravel()[:count]
        cv2.cvtColor(source[strip], cv2.COLOR_RGB2RGBA, dst=padded[:, :count])
        words &= 0xFFFFFF
        index[:count] = words
        table.take(index[:count], out=words, mode="wrap")  # The default mode would copy.
        cv2.cvtColor(padded[:, :count], cv2.COLOR_RGBA2RGB, dst=target[strip])


def build(levels: Callable[[Floats], Floats]) -> Table:
    """Tabulates `levels`, which maps [n, RGB] to unclipped [n, RGB], to within one level.

    It is evaluated on a lattice and interpolated. Where that misses the function itself on a
    sample of colours, a finer lattice is taken, and at last every colour.
    """
    random = np.random.default_rng(0)
    # This distribution favours the faces of the cube, where interpolation is worst.
    probes = (255 * random.beta(0.6, 0.7, (20_000, 3))).round().astype(np.intp)
    expected = levels(probes.astype(np.float64)).clip(0, 255)
    for size in _LATTICES:
        # Denser towards black, where gamma bends most.
        nodes = 255 * np.linspace(0, 1, size) ** (1.3 if size < 256 else 1)
        lattice = _evaluate(levels, nodes)
        first, weights = _cubic_weights(nodes)
        found = _interpolate(lattice, first[probes], weights[probes]).clip(0, 255)
        if np.abs(found - expected).max() < _TOLERANCE:
            break
    return _expand(lattice, first, weights)


def _evaluate(levels: Callable[[Floats], Floats], nodes: Floats) -> Floats:
    """The function at every node, as [blue, green, red, RGB]."""
    green, red = np.meshgrid(nodes, nodes, indexing="ij")
    lattice = np.empty((len(nodes), *red.shape, 3), np.float32)
    for plane, blue in zip(lattice, nodes, strict=True):
        colours = np.stack([red, green, np.full_like(red, blue)], axis=-1)
        plane[:] = levels(colours.reshape(-1, 3)).reshape(plane.shape)
    return lattice


def _cubic_weights(nodes: Floats) -> tuple[NDArray[np.intp], Floats]:
    """For each level, the first of its four nearest nodes, and their Lagrange weights."""
    level = np.arange(256)
    first = (np.searchsorted(nodes, level) - 2).clip(0, len(nodes) - 4)
    near = nodes[first[:, None] + np.arange(4)]
    weights = np.ones((256, 4), np.float32)
    for own, other in zip(*np.nonzero(1 - np.eye(4)), strict=True):
        weights[:, own] *= (level - near[:, other]) / (near[:, own] - near[:, other])
    return first, weights


def _interpolate(lattice: Floats, first: NDArray[np.intp], weights: Floats) -> Floats:
    red, green, blue = np.moveaxis(first[..., None] + np.arange(4), 1, 0)
    cells = lattice[blue[:, :, None, None], green[:, None, :, None], red[:, None, None, :]]
    return np.asarray(np.einsum("nbgrc,nr,ng,nb->nc", cells, *np.moveaxis(weights, 1, 0)))


def _expand(lattice: Floats, first: NDArray[np.intp], weights: Floats) -> Table:
    """Interpolates along one axis after another, which is a matrix product each time."""
    size = len(lattice)
    spread = np.zeros((256, size), np.float32)
    np.put_along_axis(spread, first[:, None] + np.arange(4), weights, axis=1)
    table = np.empty((256, 256, 256 * 4), np.uint8)
    coarse = np.zeros((size, size, 4), np.float32)
    for blue, plane in enumerate(table):
        coarse[..., :3] = np.tensordot(weights[blue], lattice[first[blue] :][:4], axes=1) + 0.5
        fine = spread @ (spread @ coarse).reshape(size, -1)
        plane[:] = fine.clip(0, 255, out=fine)
    return table.view("<u4").ravel()


def cached(key: str, make: Callable[[], Table]) -> Table:
    """The table named `key`, from the user's cache if it is there and whole, or else made anew."""
    folder = platformdirs.user_cache_path("dermaflow") / "save"
    path = folder / f"{xxhash.xxh3_64_hexdigest(key.encode())}.v{FORMAT}.table"
    with suppress(OSError), path.open("rb") as file:
        checksum, table = file.read(16), np.fromfile(file, "<u4", _ENTRIES)
        if checksum == _checksum(key, table):
            with suppress(OSError):
                os.utime(path)
            return table
    table = make()
    try:
        _store(path, _checksum(key, table), table)
    except OSError as error:
        log.warning("the colour table is not cached, and will be built again: %s", error.strerror)
    return table


def _checksum(key: str, table: Table) -> bytes:
    hashed = xxhash.xxh3_128(key.encode())
    hashed.update(table.data)
    return hashed.digest()


def _store(path: Path, checksum: bytes, table: Table) -> None:
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with whole_file(path) as partial, partial.open("wb") as file:
        file.write(checksum)
        file.write(table.data)
    with suppress(FileNotFoundError):  # Another process may be clearing the same files.
        by_age = sorted(path.parent.glob("*.table"), key=lambda other: other.stat().st_mtime)
        for stale in by_age[:-CACHED_TABLES]:
            stale.unlink()
