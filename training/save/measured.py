"""The public spectra that SAVE's coefficients are fitted to and scored on."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np

from dermaflow.imaging.save.spectra import WAVELENGTHS, resample
from dermaflow.imaging.save.srgb import Floats
from dermaflow.imaging.tables import Table, read_table

Split = Literal["train", "val", "test"]
VISIBLE = (WAVELENGTHS >= 400) & (WAVELENGTHS <= 700)
_FOLDS: dict[Split, list[int]] = {"test": [0], "val": [1], "train": [2, 3, 4]}


def _read_skin(path: Path, group: str, splits: tuple[Split, ...]) -> Floats:
    """Rows are split by `group`, since neighbouring rows tend to be of one person."""
    table = read_table(path, [group])
    columns = [column for column in table.columns if column.isdigit()]
    values = np.column_stack([table.numbers(column) for column in columns])
    folds = np.unique(table.numbers(group), return_inverse=True)[1] % 5
    chosen = np.isin(folds, [fold for split in splits for fold in _FOLDS[split]])
    return resample(np.array(columns, float), values[chosen & (values.min(axis=1) > 0.01)])


def issa(folder: Path, *splits: Split) -> Floats:
    """Many people and body sites. Only `VISIBLE` is measured."""
    return _read_skin(folder / "skin_issa.csv", "block", splits)


def nist(folder: Path, *splits: Split) -> Floats:
    """Inner forearms, measured at every wavelength."""
    return _read_skin(folder / "skin_nist.csv", "subject", splits)


@dataclass(frozen=True)
class Pigments:
    """Extinction spectra, scaled so that eumelanin and oxyhaemoglobin are 1 at 560 nm."""

    eumelanin: Floats
    pheomelanin: Floats
    oxyhaemoglobin: Floats
    deoxyhaemoglobin: Floats

    @classmethod
    def read(cls, folder: Path) -> "Pigments":
        melanin, blood = read_table(folder / "melanin.csv"), read_table(folder / "haemoglobin.csv")
        pairs = np.array(
            [
                list(_by(melanin, "pigment", "per_cm_per_mg_ml").values()),
                [
                    resample(blood.numbers("wavelength_nm"), blood.numbers(f"{form}_per_cm_per_m"))
                    for form in ("hbo2", "hb")
                ],
            ]
        )
        pairs /= pairs[:, :1, WAVELENGTHS == 560]
        return cls(*pairs.reshape(4, -1))


def cameras(folder: Path) -> dict[str, Floats]:
    """Each camera's sensitivities as [wavelength, RGB]."""
    table = read_table(folder / "camera_sensitivities.csv")
    channels = [_by(table, "camera", channel) for channel in "rgb"]
    return {name: np.column_stack([each[name] for each in channels]) for name in channels[0]}


def _by(table: Table, key: str, column: str) -> dict[str, Floats]:
    keys = np.array(table.texts(key))
    wavelengths, values = table.numbers("wavelength_nm"), table.numbers(column)
    return {
        str(name): resample(wavelengths[keys == name], values[keys == name])
        for name in np.unique(keys)
    }


def narrow_band_patches(folder: Path, prefix: str = "nbi") -> Floats:
    table = read_table(folder / "colorchecker_nbi.csv")
    return np.column_stack([table.numbers(f"{prefix}_{channel}") for channel in "rgb"])
