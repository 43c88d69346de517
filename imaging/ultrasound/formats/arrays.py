"""Frames kept as arrays, in NumPy, MATLAB and HDF5 files."""

import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dermaflow.imaging.npz import MAX_BYTES, read_npz
from dermaflow.imaging.ultrasound.echoes import MIN_SIDE, Echoes, Signal, check_size, identify
from dermaflow.imaging.ultrasound.formats.binary import as_complex

MANY_LINES = 64
FACTS = ("sample_mm", "line_mm", "sampling_mhz", "frequency_mhz")
HERTZ_NAMES = {"fs": "sampling_mhz", "fc": "frequency_mhz", "f0": "frequency_mhz"}


def read(
    path: Path, variable: str | None = None, axes: str | None = None, signal: Signal | None = None
) -> Iterator[Echoes]:
    """`axes` names the array's axes in order, such as "frame,line,sample"."""
    try:
        yield from _frames(path, variable, axes, signal)
    except (ValueError, OSError):
        raise
    except Exception as error:  # NumPy and h5py answer damage with exceptions of many kinds.
        raise ValueError(f"the file is damaged: {error}") from error


def _frames(
    path: Path, variable: str | None, axes: str | None, signal: Signal | None
) -> Iterator[Echoes]:
    with _open(path) as (contents, reverse):
        array = _choose(contents, variable)
        facts = _facts({**contents, **getattr(array, "attrs", {})})
        # MATLAB 7.3 is HDF5 with the axes in reverse, and `axes` counts them as MATLAB does.
        names = axes.split(",")[:: -1 if reverse else 1] if axes else None
        if names and len(names) != array.ndim:
            raise ValueError(f"`axes` is {axes}, but the array has {array.ndim} axes")
        frame_axis = _frame_axis(array.shape, names)
        frames = 1 if frame_axis is None else array.shape[frame_axis]
        height, width = (size for axis, size in enumerate(array.shape) if axis != frame_axis)
        check_size(height, width, frames=frames)
        sideways = names.index("line") < names.index("sample") if names else None
        for number in range(frames):
            image = _frame(array, frame_axis, number)
            if sideways is None:
                signal, turned = identify(image.T if reverse else image, signal)
                sideways = turned != reverse
                if signal == "rf" and sideways and frame_axis == 2 and _may_be_a_long_sweep(array):
                    raise _unclear(array.shape)
                if signal == "iq":  # A line has more samples than a frame has lines.
                    sideways = image.shape[1] > image.shape[0]
            signal = signal or identify(image)[0]
            yield Echoes(image.T if sideways else image, signal, **facts)


@contextmanager
def _open(path: Path) -> Iterator[tuple[Mapping[str, Any], bool]]:
    """The file's arrays and attributes by name, and whether their axes are stored in reverse."""
    suffix = path.suffix.lower()
    if suffix == ".npz":
        yield read_npz(path), False
        return
    if suffix == ".npy":
        try:
            array = np.lib.format.open_memmap(path, mode="r")
        except ValueError as error:
            raise ValueError(f"not a NumPy array of numbers, or truncated: {error}") from error
        yield {"array": array}, False
        return

    import h5py

    if suffix == ".mat" and not h5py.is_hdf5(path):
        from dermaflow.imaging.ultrasound.formats.matlab import read_variables

        yield read_variables(path), False
        return
    with h5py.File(path, "r") as hdf:
        found: dict[str, Any] = dict(hdf.attrs)
        hdf.visititems(lambda name, item: found.update({name: item}))
        yield {name: item for name, item in found.items() if _is_safe(item)}, suffix == ".mat"


def _is_safe(item: Any) -> bool:
    """An HDF5 dataset can point into any other file, and a chunk is unpacked whole."""
    if getattr(item, "is_virtual", False) or getattr(item, "external", None):
        return False
    chunks = getattr(item, "chunks", None)
    if chunks and math.prod(chunks) * item.dtype.itemsize > MAX_BYTES:
        raise ValueError(f"the chunks of {item.name} are over the limit of {MAX_BYTES / 1e6:g} MB")
    return True


def _choose(contents: Mapping[str, Any], variable: str | None) -> Any:
    scans = {name: item for name, item in contents.items() if _could_be_frames(item)}
    if not scans:
        raise ValueError(
            f"it holds no array of numbers with 2 or 3 axes, {MIN_SIDE} x {MIN_SIDE} or larger"
        )
    if variable is None and len(scans) == 1:
        return next(iter(scans.values()))
    if (name := (variable or "").strip("/").replace(".", "/")) not in scans:
        raise ValueError(f"set `variable` to the array that holds the scan: {', '.join(scans)}")
    return scans[name]


def _could_be_frames(item: Any) -> bool:
    shape = getattr(item, "shape", None) or ()
    return (
        len(shape) in (2, 3)
        and sorted(shape)[-2] >= MIN_SIDE
        and (item.dtype.kind in "iufc" or item.dtype.names == ("real", "imag"))
    )


def _facts(contents: Mapping[str, Any]) -> dict[str, Any]:
    facts = {}
    for key, item in contents.items():
        name = key.rsplit("/", 1)[-1].lower()
        if name not in (*FACTS, *HERTZ_NAMES) or math.prod(getattr(item, "shape", ())) != 1:
            continue
        number = np.asarray(item).item()
        if not isinstance(number, int | float) or not 0 < number < math.inf:
            raise ValueError(f"its {key} is {number!r}, not a positive number")
        if name in FACTS:
            facts[name] = float(number)
        elif number >= 1e5:  # Anything smaller is not in hertz, and its unit would be a guess.
            facts.setdefault(HERTZ_NAMES[name], number / 1e6)
    return facts


def _frame_axis(shape: tuple[int, ...], names: list[str] | None) -> int | None:
    if len(shape) == 2:
        return None
    if names:
        return names.index("frame")
    axis = 0 if shape[0] <= shape[2] else 2
    rivals = [size for other, size in enumerate(shape) if other != axis]
    if shape[axis] >= MIN_SIDE and shape[axis] * 2 > min(rivals):
        raise _unclear(shape)
    return axis


def _may_be_a_long_sweep(array: Any) -> bool:
    """With more frames than lines. Only in MATLAB's order do frames usually come last."""
    is_matlabs = isinstance(array, np.ndarray) and array.flags.f_contiguous
    return array.shape[2] >= MANY_LINES and not is_matlabs


def _unclear(shape: tuple[int, ...]) -> ValueError:
    return ValueError(
        f"it is unclear which axis of {shape} counts the frames: "
        "set `axes`, such as frame,line,sample"
    )


def _frame(array: Any, frame_axis: int | None, number: int) -> NDArray[Any]:
    index = tuple(number if axis == frame_axis else slice(None) for axis in range(array.ndim))
    image = np.array(array[index])
    return as_complex(image["real"], image["imag"]) if image.dtype.names else image
