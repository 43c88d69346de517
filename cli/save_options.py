"""The options that the SAVE commands share."""

import math
import re
from pathlib import Path
from typing import Annotated, Literal

import typer

Mode = Annotated[
    str,
    typer.Option(
        help="save, paper, melanin, haemoglobin or contrast; bands in nm, as 415,540,600 or"
        " 405-435,515-555 or 540/10 (centre/width); or a .json file from `dermaflow bands`."
    ),
]
CalibrationFile = Annotated[
    Path | None,
    typer.Option(help="From `dermaflow calibrate`. Without it the camera is taken to be sRGB."),
]
Basis = Annotated[
    Literal["skin", "chart"] | None,
    typer.Option(
        case_sensitive=False,
        help="Spectra of skin, or the paper's, of the chart. Unset: as the mode says.",
    ),
]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace files that exist.")]
Corners = Annotated[
    str | None,
    typer.Option(
        metavar="X,Y X,Y X,Y X,Y",
        help="The chart's corners in pixels, roughly and in any order, if it is not found.",
    ),
]
Spectra = Annotated[
    Path | None,
    typer.Option(
        help="Spectrometer readings of your chart: a CSV with a wavelength column and one for each"
        " patch, or a row for each. Unset: the published ColorChecker."
    ),
]


def numbers(option: str, text: str, form: str) -> list[float]:
    """The numbers in `text`, which must be as many as there are names in `form`."""
    try:
        values = [float(part) for part in re.findall(r"[^\s,;()\[\]]+", text)]
    except ValueError:
        values = []
    if len(values) != len(re.findall(r"\w+", form)) or not all(map(math.isfinite, values)):
        raise ValueError(f"{option} takes {form}, not {text!r}")
    return values
