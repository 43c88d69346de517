"""`dermaflow spectra`: reflectance estimated from a picture."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from dermaflow.cli.save_options import Basis, CalibrationFile, Overwrite, numbers

if TYPE_CHECKING:
    from dermaflow.imaging.save.srgb import Pixels


def spectra(
    picture: Annotated[Path, typer.Argument(help="A white-light picture.")],
    out: Annotated[
        Path | None,
        typer.Option(
            help="A .csv for the mean spectrum; .h5 (HDF5) or .hdr (ENVI) for a cube of every"
            " pixel's. Unset: the mean is printed."
        ),
    ] = None,
    pixel: Annotated[
        str | None, typer.Option(metavar="X,Y", help="One pixel, counted from 0 at the top left.")
    ] = None,
    region: Annotated[
        str | None, typer.Option(metavar="X0,Y0,X1,Y1", help="A box; X1 and Y1 are exclusive.")
    ] = None,
    mask: Annotated[
        Path | None, typer.Option(help="A picture that is white where the mean is to be taken.")
    ] = None,
    step: Annotated[int, typer.Option(help="Between wavelengths, in nm.")] = 1,
    calibration: CalibrationFile = None,
    basis: Basis = None,
    overwrite: Overwrite = False,
) -> None:
    """Estimate reflectance from 380 to 780 nm, for a pixel, a region or a whole picture.

    The spectra are the likeliest ones for each colour. They are estimated, not measured.

    Example: dermaflow spectra mole.jpg --region 250,180,350,270 --out mole.csv

    Example: dermaflow spectra mole.jpg --step 10 --out cube.hdr
    """
    from rich.console import Console
    from rich.progress import Progress

    from dermaflow.imaging.pictures import load_picture
    from dermaflow.imaging.save import Enhancer, cube
    from dermaflow.imaging.save.writing import require_free, write_text

    if sum(choice is not None for choice in (pixel, region, mask)) > 1:
        raise ValueError("give only one of --pixel, --region and --mask")
    is_cube = out is not None and out.suffix.lower() != ".csv"
    if is_cube and mask:
        raise ValueError("a cube is a box: use --region, or write the mask's mean to a .csv")
    written = [] if out is None else cube.files(out) if is_cube else [out]
    for path in written:
        require_free(path, overwrite, picture, mask, calibration)
    enhancer = Enhancer(calibration=calibration, basis=basis)
    pixels = load_picture(picture)
    pixels = _masked(pixels, load_picture(mask)) if mask else _cropped(pixels, pixel, region)

    if out is None:
        typer.echo(cube.region_table(enhancer, pixels, step), nl=False)
    elif is_cube:
        console = Console(stderr=True)
        with Progress(console=console, transient=True, disable=not console.is_terminal) as bar:
            task = bar.add_task("Estimating", total=len(pixels))
            cube.export(enhancer, pixels, out, step, lambda rows: bar.advance(task, rows))
    else:
        write_text(out, cube.region_table(enhancer, pixels, step))
    typer.echo(f"{cube.caption(enhancer)}.", err=True)
    if written:
        typer.echo(f"Wrote {' and '.join(map(str, written))}")


def _masked(pixels: "Pixels", mask: "Pixels") -> "Pixels":
    if mask.shape != pixels.shape:
        raise ValueError(f"the mask is {_size(mask)}, but the picture is {_size(pixels)}")
    brightness = mask.max(axis=-1)
    inside: Pixels = pixels[brightness > brightness.max() // 2]
    return inside


def _cropped(pixels: "Pixels", pixel: str | None, region: str | None) -> "Pixels":
    if pixel is not None:
        x0, y0 = map(round, numbers("--pixel", pixel, "X,Y"))
        x1, y1 = x0 + 1, y0 + 1
    elif region is not None:
        x0, y0, x1, y1 = map(round, numbers("--region", region, "X0,Y0,X1,Y1"))
        if x0 >= x1 or y0 >= y1:
            raise ValueError(f"the region {region} is empty: X1 and Y1 are the far corner")
    else:
        return pixels
    if min(x0, y0) < 0 or x1 > pixels.shape[1] or y1 > pixels.shape[0]:
        raise ValueError(f"{pixel or region} is outside the picture, which is {_size(pixels)}")
    return pixels[y0:y1, x0:x1]


def _size(pixels: "Pixels") -> str:
    return f"{pixels.shape[1]} x {pixels.shape[0]}"
