"""Reads the tables that go with a chart: patch colours, spectrometer readings, a lamp."""

import re
from contextlib import suppress
from pathlib import Path

import numpy as np

from dermaflow.imaging.save import colorimetry
from dermaflow.imaging.save.spectra import resample
from dermaflow.imaging.save.srgb import Floats
from dermaflow.imaging.tables import Table, column_name, read_table

TABLE_SUFFIXES = (".csv", ".tsv", ".txt")
_CHANNELS = (("r", "g", "b"), ("red", "green", "blue"), ("nbi_r", "nbi_g", "nbi_b"))
_WAVELENGTH = ("wavelength", "wavelength_nm", "wavelength_(nm)", "wavelength_[nm]", "nm", "lambda")
_NUMBERED = re.compile(r"(?:patch|nm)?_?(\d+(?:\.\d+)?)_?(?:nm)?")


def read_levels(path: Path) -> Floats:
    """[24, RGB] from the columns r, g and b."""
    table = read_table(path, expect=[names[0] for names in _CHANNELS])
    names = next((names for names in _CHANNELS if all(name in table for name in names)), None)
    if names is None:
        raise ValueError(f"{path} needs the columns r, g and b; it has {', '.join(table.columns)}")
    levels = np.column_stack([table.numbers(name) for name in names])
    for row, channel in np.argwhere((levels < 0) | (levels > 255)):
        raise table.error(row, names[channel], "is not an 8-bit level, from 0 to 255")
    ordered = _in_chart_order(table, levels)
    if ordered.max() <= 1:
        raise ValueError(f"{path} holds no value above 1: give 8-bit levels, from 0 to 255")
    return ordered


def read_reflectances(path: Path) -> Floats:
    """[24, wavelength] from a column for each patch or a row for each, in fractions or per cent."""
    table = read_table(path, expect=(*_WAVELENGTH, "patch"))
    if axis := _wavelength_column(table):
        columns = [column for column in table.columns if column != axis]
        if len(numbered := list(filter(_NUMBERED.fullmatch, columns))) == 24:
            columns = numbered
        if len(columns) != 24:
            raise ValueError(f"{path} has {len(columns)} columns beside {axis}, for 24 patches")
        wavelengths = table.numbers(axis)
        values = np.array([table.numbers(column) for column in columns])[_order(path, columns)]
    else:
        headings = {c: float(m[1]) for c in table.columns if (m := _NUMBERED.fullmatch(c))}
        if max(headings.values(), default=0) <= 24:
            raise ValueError(f"{path} needs a column named wavelength, or wavelengths as headings")
        wavelengths = np.array(list(headings.values()))
        values = _in_chart_order(table, np.column_stack([table.numbers(c) for c in headings]))
    spectra = _on_our_wavelengths(path, wavelengths, values)
    # Every chart has a white patch near 0.9, so the unit is never in doubt.
    brightest = spectra.mean(axis=1).max()
    if not (0.5 < brightest < 1.2 or 50 < brightest < 120):
        raise ValueError(
            f"{path} is not reflectance, as a fraction or in per cent: "
            f"its brightest patch averages {brightest:g}"
        )
    if spectra.mean(axis=1).argmax() != 18:
        raise ValueError(f"{path} is out of order: patch 1 is dark skin, 19 white and 24 black")
    return (spectra / (100 if brightest > 50 else 1)).clip(0, 1)


def read_lamp(lamp: str, column: str | None = None) -> Floats:
    """Relative power, from a table or from the name of a CIE illuminant."""
    if not (path := Path(lamp)).exists():
        if name := colorimetry.ILLUMINANTS.get(lamp.casefold()):
            return colorimetry.illuminant(name)
        raise ValueError(f"{lamp} is neither a file nor a CIE illuminant such as D50, A or LED-B4")
    table = read_table(path, expect=_WAVELENGTH)
    if not (axis := _wavelength_column(table)):
        raise ValueError(f"{path} needs a header, with a column named wavelength")
    others = [name for name in table.columns if name != axis]
    others = [name for name in others if _holds_numbers(table, name)] or others
    if not others:
        raise ValueError(f"{path} needs a column of power beside {axis}")
    if column is None and len(others) > 1:
        raise ValueError(f"{path} has columns {', '.join(others)}: choose one with --lamp-column")
    power = _on_our_wavelengths(path, table.numbers(axis), table.numbers(column or others[0]))
    if power.max() <= 0 or colorimetry.tristimulus_weights(power.clip(0)).sum(axis=0).min() < 0.1:
        raise ValueError(f"{path} is not the spectrum of a white lamp")
    return power.clip(0)


def _holds_numbers(table: Table, column: str) -> bool:
    """False for remarks, but not for readings of which one is spoilt."""
    return any(re.match(r"[-+.,]?\d", text) for text in table.texts(column))


def _wavelength_column(table: Table) -> str | None:
    """By its name or, as instruments and languages have many, a first column that holds them."""
    if named := next((name for name in _WAVELENGTH if name in table), None):
        return named
    with suppress(ValueError, IndexError):
        first = table.columns[0]
        values = table.numbers(first)
        if not _NUMBERED.fullmatch(first) and 100 < values.min() < 410 and values.max() > 690:
            return first
    return None


def _on_our_wavelengths(path: Path, wavelengths: Floats, values: Floats) -> Floats:
    ordered, order = np.unique(wavelengths, return_index=True)
    if len(ordered) < len(wavelengths):
        raise ValueError(f"{path} lists a wavelength twice")
    if not len(ordered) or ordered[0] > 405 or ordered[-1] < 695:
        raise ValueError(f"{path} must cover 400 to 700 nm")
    if np.diff(ordered)[(ordered[1:] > 400) & (ordered[:-1] < 700)].max() > 20:
        raise ValueError(f"{path} must have a reading at least every 20 nm from 400 to 700 nm")
    return resample(ordered, values[..., order])


def _in_chart_order(table: Table, values: Floats) -> Floats:
    if len(table) != 24:
        raise ValueError(f"{table.path} has {len(table)} rows, for the 24 patches of one chart")
    key = next((name for name in ("patch", "name") if name in table), None)
    return values[_order(table.path, table.texts(key))] if key else values


def _order(path: Path, labels: list[str]) -> list[int]:
    """Where each patch is, going by numbers or names. Other labels are taken to be in order."""
    given, names = (
        [re.sub(r"\(.*\)|[\W_]", "", text.casefold()) for text in texts]
        for texts in (labels, colorimetry.PATCH_NAMES)
    )
    if set(given) == set(names):
        return [given.index(name) for name in names]
    numbers = [float(m[1]) for label in labels if (m := _NUMBERED.fullmatch(column_name(label)))]
    if len(numbers) < 24:
        if any(own in names and own != name for own, name in zip(given, names, strict=True)):
            raise ValueError(f"{path} has its patches out of order: number them from 1 to 24")
        return list(range(24))
    if sorted(numbers) not in (list(range(24)), list(range(1, 25))):
        raise ValueError(f"{path} must number its patches from 1 to 24, each once")
    return sorted(range(24), key=numbers.__getitem__)
