"""`dermaflow bands`: choosing the bands that SAVE renders."""

import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from dermaflow.cli.commands.calibrate import read_chart
from dermaflow.cli.save_options import CalibrationFile, Corners, Overwrite, Spectra

if TYPE_CHECKING:
    from dermaflow.imaging.save import Enhancer
    from dermaflow.imaging.save.srgb import Pixels

app = typer.Typer(help="Fit, search for and compare SAVE's bands.", no_args_is_help=True)

Out = Annotated[Path, typer.Option(help="The rendering, a .json file to give as a mode.")]
Data = Annotated[Path, typer.Option(help="A data set as `train` reads it, with masks or outlines.")]
Limit = Annotated[int, typer.Option(min=1, help="The most pictures to read from a split.")]


@app.command()
def fit(
    reference: Annotated[
        Path,
        typer.Argument(
            help="The 24-patch chart under narrow-band light: a CSV of r, g and b, or a photo."
        ),
    ],
    out: Out,
    corners: Corners = None,
    spectra: Spectra = None,
    overwrite: Overwrite = False,
) -> None:
    """Fit the five Lorentzian bands, by dual annealing, to look like your narrow-band device.

    For a photo, give --corners with patch 1 (dark skin) first and patch 6 (bluish green) second:
    false colour does not show which way up the chart is.

    Example: dermaflow bands fit nbi-patches.csv --out our-nbi.json

    Then: dermaflow enhance mole.jpg mole-nbi.png --mode our-nbi.json
    """
    from dermaflow.imaging.save import colorimetry, measurements, narrowband
    from dermaflow.imaging.save.writing import write_text

    name = _claim(out, overwrite, reference, spectra)
    levels = read_chart(reference, corners, false_colour=True).levels
    patches = measurements.read_reflectances(spectra) if spectra else colorimetry.CHART
    rendering = narrowband.fit(patches, levels, name)
    fitted = colorimetry.screen_difference(rendering.levels(patches), levels).mean()
    if fitted > narrowband.WORST_DIFFERENCE:
        raise ValueError(
            f"the five bands cannot imitate this reference (CIEDE2000 {fitted:.1f}). It must be "
            "narrow-band, with the patches in order from dark skin to black"
        )
    for band in rendering.bands:
        typer.echo(f"{band.centre_nm:.0f} nm, {band.width_nm:.0f} nm wide")
    typer.echo(f"CIEDE2000 fitted: {fitted:.2f}. Now 24 more fits, each without one patch...")
    unseen = narrowband.leave_one_out(patches, levels).mean()
    notes = {"ciede2000_fitted": round(fitted, 3), "ciede2000_leave_one_out": round(unseen, 3)}
    write_text(out, rendering.model_copy(update={"notes": notes}).to_json())
    typer.echo(f"CIEDE2000 leave-one-out: {unseen:.2f}\nWrote {out}")


@app.command()
def search(
    data: Data,
    out: Out,
    count: Annotated[int, typer.Option(min=1, max=3, help="How many bands.")] = 3,
    limit: Limit = 1000,
    calibration: CalibrationFile = None,
    overwrite: Overwrite = False,
) -> None:
    """Find the bands that set your lesions furthest apart from the skin around them.

    It searches on the train split, and reports on val.

    Example: dermaflow bands search --data pictures --out best.json
    """
    from dermaflow.imaging.save import Enhancer, contrast
    from dermaflow.imaging.save.writing import write_text
    from dermaflow.training.save.outlined import read_pairs

    name = _claim(out, overwrite, calibration)
    enhancer = Enhancer(calibration=calibration)
    train, val = read_pairs(data, ["train", "val"], limit, typer.echo)
    best = contrast.search(train, enhancer, count)
    typer.echo(f"The best bands on {len(train)} train pictures: {best.name} nm")
    write_text(out, best.model_copy(update={"name": name}).to_json())
    _compare(val, "val", [enhancer, Enhancer(best, calibration)])
    typer.echo(f"Wrote {out}")


@app.command()
def contrast(
    data: Data,
    mode: Annotated[
        list[str] | None, typer.Option(help="A mode to measure; may be repeated. Unset: all.")
    ] = None,
    split: Annotated[str, typer.Option(help="train, val or test.")] = "val",
    limit: Limit = 1000,
    calibration: CalibrationFile = None,
) -> None:
    """Measure each mode's lesion-to-skin contrast against plain RGB's.

    Example: dermaflow bands contrast --data pictures --mode save --mode 415,540
    """
    from dermaflow.imaging.save import MODES, Enhancer
    from dermaflow.training.save.outlined import read_pairs

    enhancers = [Enhancer(name, calibration) for name in mode or MODES]
    [pairs] = read_pairs(data, [split.lower()], limit, typer.echo)
    _compare(pairs, split, enhancers)


def _claim(out: Path, overwrite: bool, *inputs: Path | None) -> str:
    """Checks that `out` may be written, and gives the name of the rendering in it."""
    from dermaflow.imaging.save import modes
    from dermaflow.imaging.save.writing import require_free

    if not modes.is_file(str(out)):
        raise ValueError(f"--out must end in .json, which {out} does not")
    require_free(out, overwrite, *inputs)
    name = re.sub(r"[^\w.-]+", "-", out.stem)
    return f"own-{name}" if name.lower() in modes.MODES else name


def _compare(pairs: "Pixels", split: str, enhancers: list["Enhancer"]) -> None:
    from rich.console import Console
    from rich.table import Table

    from dermaflow.imaging.save.contrast import measure

    table = Table("mode", "CIEDE2000", "x RGB", "above RGB", "to noise", "x RGB", box=None)
    plain = measure(pairs)
    results = [("RGB", plain), *((each.mode, measure(pairs, each.enhance)) for each in enhancers)]
    for name, found in results:
        table.add_row(
            name,
            f"{found.difference.mean():.1f}",
            f"{found.difference.mean() / plain.difference.mean():.2f}",
            f"{(found.difference > plain.difference).mean():.0%}",
            f"{found.to_noise.mean():.2f}",
            f"{found.to_noise.mean() / plain.to_noise.mean():.2f}",
        )
    typer.echo(f"Lesion against the skin around it, mean of {len(pairs)} {split} pictures:")
    Console(markup=False, highlight=False).print(table)
