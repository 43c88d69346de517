"""Frames kept as arrays, in NumPy, MATLAB and HDF5 files."""

import math
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dermaflow.imaging.ultrasound.echoes import MIN_SIDE, Echoes, Signal, check_size, identify
from dermaflow.imaging.ultrasound.formats.binary import as_complex

MAX_LOADED_BYTES = 10**9
FACTS = ("sample_mm", "line_mm", "sampling_mhz", "frequency_mhz")
HERTZ_NAMES = {"fs": "sampling_mhz", "fc": "frequency_mhz", "f0": "frequency_mhz"}


def read(
    path: Path, variable: str | None = None, axes: str | None = None, signal: Signal | None = None
) -> Iterator[Echoes]:
    """`axes` names the array's axes in order, such as "frame,line,sample"."""
    with _open(path) as (contents, reverse):
        array = _choose(contents, variable)
        facts = _facts({**contents, **getattr(array, "attrs", {})})
        # MATLAB 7.3 is HDF5 with the axes in reverse, and `axes` counts them as MATLAB does.
        names = axes.split(",")[:: -1 if reverse else 1] if axes else None
        if names and len(names) != array.ndim:
            raise ValueError(f"`axes` is {axes}, but the array has {array.ndim} axes")
        frame_axis = _frame_axis(array.shape, names)
        check_size(*(size for axis, size in enumerate(array.shape) if axis != frame_axis))
        sideways = names.index("line") < names.index("sample") if names else None
        for number in range(1 if frame_axis is None else array.shape[frame_axis]):
            image = _frame(array, frame_axis, number)
            if sideways is None:
                signal, turned = identify(image.T if reverse else image, signal)
                sideways = turned != reverse
                if signal == "iq":  # A line has more samples than a frame has lines.
                    sideways = image.shape[1] > image.shape[0]
            signal = signal or identify(image)[0]
            yield Echoes(image.T if sideways else image, signal, **facts)


@contextmanager
def _open(path: Path) -> Iterator[tuple[Mapping[str, Any], bool]]:
    """The file's arrays and attributes by name, and whether their axes are stored in reverse."""
    suffix = path.suffix.lower()
    if suffix == ".npz" and zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            _check_fits(sum(member.file_size for member in archive.infolist()))
    if suffix in (".npy", ".npz"):
        contents: dict[str, Any]
        try:
            if suffix == ".npy":
                contents = {"array": np.lib.format.open_memmap(path, mode="r")}
            else:
                with path.open("rb") as file:
                    contents = dict(np.lib.npyio.NpzFile(file))
        except (ValueError, EOFError, zipfile.BadZipFile) as error:
            raise ValueError(f"not a NumPy array of numbers, or truncated: {error}") from error
        yield contents, False
        return

    import h5py

    if suffix == ".mat" and not h5py.is_hdf5(path):
        _check_fits(path.stat().st_size)
        yield _load_matlab(path), False
        return
    with h5py.File(path, "r") as hdf:
        found: dict[str, Any] = dict(hdf.attrs)
        hdf.visititems(lambda name, item: found.update({name: item}))
        yield found, suffix == ".mat"


def _check_fits(size: int) -> None:
    if size > MAX_LOADED_BYTES:
        raise ValueError(
            f"this format cannot be streamed, and {size / 1e9:.1f} GB is over the limit of "
            f"{MAX_LOADED_BYTES / 1e9:g} GB: save it as .npy, HDF5 or MATLAB -v7.3"
        )


def _load_matlab(path: Path) -> dict[str, Any]:
    from scipy.io import loadmat

    try:
        contents: dict[str, Any] = loadmat(path, simplify_cells=True)
    except Exception as error:  # SciPy answers damage with exceptions of many kinds.
        raise ValueError(f"not a MATLAB file, or a truncated one: {error}") from error
    structs = {name: value for name, value in contents.items() if isinstance(value, dict)}
    return contents | {f"{s}/{name}": v for s in structs for name, v in structs[s].items()}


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
        and not getattr(item, "external", None)  # HDF5 can point into any other file.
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
        raise ValueError(
            f"any axis of {shape} could count the frames: set `axes`, such as frame,line,sample"
        )
    return axis


def _frame(array: Any, frame_axis: int | None, number: int) -> NDArray[Any]:
    index = tuple(number if axis == frame_axis else slice(None) for axis in range(array.ndim))
    image = np.array(array[index])
    return as_complex(image["real"], image["imag"]) if image.dtype.names else image
