import numpy as np
import pytest

from dermaflow.imaging.save import measurements
from dermaflow.imaging.save.colorimetry import CHART, PATCH_NAMES, illuminant
from dermaflow.imaging.save.spectra import WAVELENGTHS

LEVELS = np.random.default_rng(0).integers(2, 256, (24, 3))
SHUFFLED = np.random.default_rng(0).permutation(24)


@pytest.fixture
def saved(tmp_path):
    def save(rows, separator=","):
        text = "\n".join(separator.join(map(str, row)) for row in rows)
        (path := tmp_path / "table.csv").write_text(
            text.replace(".", ",") if separator == ";" else text
        )
        return path

    return save


@pytest.mark.parametrize("labels", [range(1, 25), [name.title() for name in PATCH_NAMES]])
def test_patches_are_put_in_order(saved, labels):
    rows = [["Chart of May"], [], ["Patch", "Blue", "Green", "Red"]]
    rows += [[labels[patch], *LEVELS[patch, ::-1]] for patch in SHUFFLED]
    assert (measurements.read_levels(saved(rows, ";")) == LEVELS).all()


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        (LEVELS[:23], "23 rows"),
        ([], "0 rows"),
        (LEVELS * 257, "line 2.*8-bit"),
        ((LEVELS / 255).round(4), "no value above 1"),
    ],
)
def test_wrong_patch_values_are_refused(saved, rows, cause):
    with pytest.raises(ValueError, match=cause):
        measurements.read_levels(saved([["r", "g", "b"], *rows]))


def test_patches_out_of_order_with_names_of_their_own_are_refused(saved):
    names = [*PATCH_NAMES[:18], *"ABCDEF"]
    rows = [["name", "r", "g", "b"], *([names[patch], *LEVELS[patch]] for patch in SHUFFLED)]
    with pytest.raises(ValueError, match="out of order"):
        measurements.read_levels(saved(rows))


def test_reflectances_in_rows_or_columns_and_in_either_unit(saved):
    columns = [
        ["Wavelength (nm)", *SHUFFLED + 1],
        *np.c_[WAVELENGTHS, 100 * CHART[SHUFFLED].T][::-10],
    ]
    rows = [["patch", *(f"{nm:.0f}nm" for nm in WAVELENGTHS[::10])], *np.c_[1:25, CHART[:, ::10]]]
    assert measurements.read_reflectances(saved(columns, ";")) == pytest.approx(CHART)
    assert measurements.read_reflectances(saved(rows, "\t")) == pytest.approx(CHART)


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        (np.c_[WAVELENGTHS, CHART.T][80:], "cover 400 to 700"),
        (np.c_[WAVELENGTHS, CHART.T][::50], "every 20 nm"),
        (np.c_[WAVELENGTHS, 4000 * CHART.T], "not reflectance"),
        (np.c_[WAVELENGTHS, CHART[::-1].T], "out of order"),
    ],
)
def test_wrong_reflectances_are_refused(saved, values, cause):
    with pytest.raises(ValueError, match=cause):
        measurements.read_reflectances(saved([["nm", *range(1, 25)], *values]))


def test_a_lamp_by_name_or_by_column(saved):
    warm = illuminant("A")
    path = str(
        saved([["wavelength_nm", "warm", "green"], *np.c_[WAVELENGTHS, warm, WAVELENGTHS == 540]])
    )
    assert measurements.read_lamp("a") == pytest.approx(warm)
    assert measurements.read_lamp(path, "Warm") == pytest.approx(warm)
    for arguments, cause in [
        ([path], "choose one"),
        ([path, "green"], "white"),
        (["D66"], "neither"),
    ]:
        with pytest.raises(ValueError, match=cause):
            measurements.read_lamp(*arguments)


@pytest.mark.parametrize("heading", ["Wellenlänge", "λ (nm)", "WL"])
def test_wavelengths_are_known_under_any_heading(saved, heading):
    rows = [[heading, *range(1, 25)], *np.column_stack([WAVELENGTHS, CHART.T])]
    assert np.allclose(measurements.read_reflectances(saved(rows)), CHART)
    rows[0][0] = ""
    with pytest.raises(ValueError, match="needs a column named wavelength"):
        measurements.read_reflectances(saved(rows))
