"""`dermaflow calibrate`: a camera's colours, from a chart."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from dermaflow.cli.save_options import Corners, Overwrite, Spectra, numbers

if TYPE_CHECKING:
    from dermaflow.imaging.save.calibrating import Reading


def calibrate(
    chart: Annotated[
        Path,
        typer.Argument(
            metavar="CHART_PHOTO",
            help="A photo of a 24-patch ColorChecker, or a CSV of its patches' r, g and b.",
        ),
    ],
    out: Annotated[
        Path, typer.Option(help="The calibration. Its report goes beside it, as .html.")
    ],
    corners: Corners = None,
    spectra: Spectra = None,
    lamp: Annotated[
        str, typer.Option(help="The lamp: a CSV of wavelength and power, or a CIE name, as LED-B4.")
    ] = "D65",
    lamp_column: Annotated[
        str | None, typer.Option(help="Which column, if the lamp's CSV has several.")
    ] = None,
    dark: Annotated[Path | None, typer.Option(help="A frame with the lens covered.")] = None,
    flat: Annotated[
        Path | None, typer.Option(help="A frame of a plain grey card, where the chart was.")
    ] = None,
    method: Annotated[
        Literal["default", "paper"],
        typer.Option(
            case_sensitive=False, help="The paper's 20 terms fit closer, and predict worse."
        ),
    ] = "default",
    overwrite: Overwrite = False,
) -> None:
    """Calibrate a camera's colours for SAVE, from a photo of a colour chart.

    Lock the exposure and white balance at the values used on skin, with the white patch just
    short of clipping. Clipped and shadowed patches are left out.

    Example: dermaflow calibrate chart.jpg --out camera.json

    Then: dermaflow run --profile usb --set save.calibration=camera.json
    """
    from dermaflow.imaging.save import calibrating, colorimetry, measurements, report
    from dermaflow.imaging.save.writing import require_free, write_text

    require_free(out, overwrite, chart, spectra, Path(lamp), dark, flat)
    page = out.with_suffix(".html")
    if page == out:
        raise ValueError(
            "--out names the calibration, such as camera.json; the report goes beside it"
        )
    require_free(page, overwrite, chart, spectra, Path(lamp), dark, flat)
    outcome = calibrating.calibrate(
        read_chart(chart, corners, dark, flat),
        measurements.read_reflectances(spectra) if spectra else colorimetry.CHART,
        measurements.read_lamp(lamp, lamp_column),
        method,
    )
    write_text(page, report.page(outcome, chart.name))
    write_text(out, outcome.calibration.to_json())

    for line in calibrating.describe(outcome.faults):
        typer.echo(f"Left out. {line}.")
    for key, label in report.FIGURES.items():
        typer.echo(f"{label:<36}{outcome.calibration.notes[key]:7.3f}")
    typer.echo(f"{report.verdict(outcome)}\nWrote {out} and {page}")


def read_chart(
    path: Path,
    corners: str | None,
    dark: Path | None = None,
    flat: Path | None = None,
    false_colour: bool = False,
) -> "Reading":
    import numpy as np

    from dermaflow.imaging.pictures import load_picture
    from dermaflow.imaging.save import chart, measurements
    from dermaflow.imaging.save.calibrating import Reading

    if path.suffix.lower() in measurements.TABLE_SUFFIXES:
        if corners or dark or flat:
            raise ValueError("--corners, --dark and --flat go with a photo, not with patch values")
        return Reading(measurements.read_levels(path))
    points = numbers("--corners", corners, "X,Y X,Y X,Y X,Y") if corners else None
    if false_colour:
        if points is None:
            raise ValueError(
                "a narrow-band photo needs --corners, with those of patches 1 and 6 first"
            )
        return chart.read_in_order(load_picture(path), np.reshape(points, (4, 2)))
    return chart.read(
        load_picture(path),
        np.reshape(points, (4, 2)) if points else None,
        load_picture(dark) if dark else None,
        load_picture(flat) if flat else None,
    )
