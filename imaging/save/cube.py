"""Writes estimated spectra: a region's as a table, or a whole picture's as a cube."""

import shutil
from collections.abc import Callable, Iterator
from pathlib import Path

import h5py
import numpy as np

from dermaflow.imaging.save.enhancer import Enhancer
from dermaflow.imaging.save.srgb import Floats, Pixels
from dermaflow.imaging.save.writing import whole_file, write_text

FORMAT_VERSION = 1
HDF5_SUFFIXES = (".h5", ".hdf5")
ENVI_SUFFIXES = (".hdr", ".img")
_BLOCK_PIXELS = 8192


def caption(enhancer: Enhancer) -> str:
    return (
        "Reflectance estimated from RGB by SAVE, not measured; "
        f"{enhancer.basis} basis; {enhancer.camera}"
    )


def region_table(enhancer: Enhancer, pixels: Pixels, step_nm: int = 1) -> str:
    """CSV of the mean spectrum of `pixels`, and its standard deviation between them."""
    rows = np.column_stack([enhancer.wavelengths, *enhancer.mean_reflectance(pixels)])
    lines = (f"{nm:.0f},{mean:.5f},{spread:.5f}\n" for nm, mean, spread in rows[_every(step_nm)])
    return "wavelength_nm,estimated_reflectance,standard_deviation\n" + "".join(lines)


def files(path: Path) -> list[Path]:
    """What `export` writes for `path`: ENVI is a header and the data beside it."""
    if path.suffix.lower() in ENVI_SUFFIXES:
        return [path.with_suffix(suffix) for suffix in ENVI_SUFFIXES]
    if path.suffix.lower() in HDF5_SUFFIXES:
        return [path]
    raise ValueError(f"{path.name}: a cube's name ends in .h5 (HDF5) or .hdr (ENVI)")


def export(
    enhancer: Enhancer,
    picture: Pixels,
    path: Path,
    step_nm: int = 1,
    progress: Callable[[int], None] = lambda rows: None,
) -> None:
    """Writes float32 [y, x, wavelength] a few rows at a time, so memory does not grow with it."""
    written, bands = files(path), _every(step_nm)
    wavelengths = enhancer.wavelengths[bands]
    shape = (*picture.shape[:2], len(wavelengths))
    path.parent.mkdir(parents=True, exist_ok=True)
    if (needed := 4 * int(np.prod(shape))) > (free := shutil.disk_usage(path.parent).free):
        raise ValueError(
            f"the cube would take {needed / 1e9:.1f} GB, and {free / 1e9:.1f} GB are free: "
            "take a region, or a larger step"
        )

    def blocks() -> Iterator[tuple[slice, Floats]]:
        height = max(_BLOCK_PIXELS // picture.shape[1], 1)
        for top in range(0, len(picture), height):
            rows = slice(top, min(top + height, len(picture)))
            yield rows, np.ascontiguousarray(enhancer.reflectance(picture[rows])[..., bands], "<f4")
            progress(rows.stop - top)

    with whole_file(written[-1]) as partial:
        if len(written) == 1:
            with h5py.File(partial, "w") as file:
                cube = _create_hdf5(file, enhancer, shape, wavelengths)
                for rows, block in blocks():
                    cube[rows] = block
        else:
            with partial.open("wb") as data:
                data.writelines(block.data for _, block in blocks())
            write_text(written[0], _envi_header(enhancer, shape, wavelengths))


def _every(step_nm: int) -> slice:
    if step_nm < 1 or 400 % step_nm:
        raise ValueError(
            f"a step of {step_nm} nm does not divide 380 to 780: try 1, 2, 5, 10 or 20"
        )
    return slice(None, None, step_nm)


def _create_hdf5(
    file: h5py.File, enhancer: Enhancer, shape: tuple[int, ...], wavelengths: Floats
) -> h5py.Dataset:
    file.attrs.update(
        format="dermaflow spectral cube",
        version=FORMAT_VERSION,
        description=caption(enhancer),
        basis=enhancer.basis,
        calibrated=enhancer.calibrated,
    )
    scale = file.create_dataset("wavelength_nm", data=wavelengths)
    scale.make_scale("wavelength_nm")
    cube = file.create_dataset("reflectance", shape, "<f4")
    for axis, label in zip(cube.dims, ("y", "x", "wavelength"), strict=True):
        axis.label = label
    cube.dims[2].attach_scale(scale)
    return cube


def _envi_header(enhancer: Enhancer, shape: tuple[int, ...], wavelengths: Floats) -> str:
    fields = {
        "description": f"{{{caption(enhancer)}}}",
        "dermaflow version": FORMAT_VERSION,
        "lines": shape[0],
        "samples": shape[1],
        "bands": shape[2],
        "header offset": 0,
        "file type": "ENVI Standard",
        "data type": 4,
        "interleave": "bip",
        "byte order": 0,
        "wavelength units": "Nanometers",
        "wavelength": f"{{{', '.join(f'{nm:g}' for nm in wavelengths)}}}",
    }
    return "ENVI\n" + "".join(f"{name} = {value}\n" for name, value in fields.items())
