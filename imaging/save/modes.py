"""What a user may call a rendering: a shipped mode, a list of bands, or a file."""

import os
import re
from collections.abc import Sequence

import numpy as np

from dermaflow.imaging.save.rendering import MAX_BANDS, Band, Rendering

DEFAULT_MODE = "save"
MODES = {
    "save": "five Lorentzian bands fitted to narrow-band imaging, on skin spectra",
    "paper": "the published method: five bands with plain gamma, on the chart's spectra",
    "melanin": "estimated melanin, from white to brown",
    "haemoglobin": "estimated haemoglobin, from white to red",
    "contrast": "the three bands that best set lesions apart from skin",
}
_SPELLINGS = {"hemoglobin": "haemoglobin"}
_BAND = re.compile(r"(\d+(?:\.\d+)?)(?:([-/])(\d+(?:\.\d+)?))?")


def is_file(mode: str) -> bool:
    return mode.lower().endswith(".json")


def resolve(mode: str) -> Rendering:
    if is_file(mode):
        return Rendering.load(os.path.expanduser(mode))  # noqa: PTH111
    name = mode.strip().lower()
    if (name := _SPELLINGS.get(name, name)) in MODES:
        return Rendering.shipped(name)
    if not name[:1].isdigit():
        raise ValueError(
            f"unknown mode {mode!r}: use {', '.join(MODES)}, "
            "bands in nm such as 415,540,600, or a rendering's .json file"
        )
    name = re.sub(r"\s*([-/])\s*", r"\1", name.replace("nm", " ").replace("\N{EN DASH}", "-"))
    return false_colour([_parse_band(text) for text in re.findall(r"[^,;+\s]+", name)])


def false_colour(bands: Sequence[Band]) -> Rendering:
    """Shows the shortest band as blue and the longest as red. One band alone is grey."""
    if len(bands) > MAX_BANDS:
        raise ValueError(f"{len(bands)} bands were named; the limit is {MAX_BANDS}")
    bands = sorted(bands, key=lambda band: (band.centre_nm, band.width_nm))
    if len(bands) <= 2:
        # Two bands get the colours of narrow-band imaging: cyan and red.
        mix = np.ones((1, 3)) if len(bands) == 1 else np.array([[0.0, 1, 1], [1, 0, 0]])
    else:
        places = np.linspace(2, 0, len(bands))
        mix = np.maximum(1 - np.abs(places[:, None] - np.arange(3)), 0)
    return Rendering(
        name=",".join(map(_format_band, bands)),
        bands=tuple(bands),
        tone="gamma",
        mix=(mix / mix.sum(axis=0)).round(4),
        offset=np.zeros(3),
    )


def _parse_band(text: str) -> Band:
    if not (match := _BAND.fullmatch(text)):
        raise ValueError(
            f"{text!r} is not a band: write a centre (540), a centre and a width (540/10), "
            "or a range (525-555)"
        )
    first, second = float(match[1]), float(match[3] or 0)
    if not all(380 <= end <= 780 for end in ([first, second] if match[2] == "-" else [first])):
        raise ValueError(f"the band {text} is not within 380 to 780 nm")
    width = {None: Band.model_fields["width_nm"].default, "/": second, "-": abs(second - first)}
    if not 1 <= width[match[2]] <= 400:
        raise ValueError(f"the band {text} must be from 1 to 400 nm wide")
    if match[2] == "-":
        return Band(centre_nm=(first + second) / 2, width_nm=width["-"], shape="flat")
    return Band(centre_nm=first, width_nm=float(width[match[2]]))


def _format_band(band: Band) -> str:
    if band.shape == "flat":
        return f"{band.centre_nm - band.width_nm / 2:g}-{band.centre_nm + band.width_nm / 2:g}"
    usual = band.width_nm == Band.model_fields["width_nm"].default
    return f"{band.centre_nm:g}" if usual else f"{band.centre_nm:g}/{band.width_nm:g}"
