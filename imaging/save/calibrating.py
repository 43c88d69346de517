"""From a chart's 24 patches to a `Calibration`, or to the reason why there can be none."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from dermaflow.imaging.save import correcting, srgb
from dermaflow.imaging.save.calibration import Calibration, Method
from dermaflow.imaging.save.colorimetry import CHART, D65, PATCH_NAMES, tristimulus_weights
from dermaflow.imaging.save.correcting import Patches
from dermaflow.imaging.save.spectra import ChartBasis, SkinBasis
from dermaflow.imaging.save.srgb import Floats

GREYS = slice(18, 24)
FEWEST_PATCHES = {"default": 16, "paper": 21}
FEWEST_GREYS = 3
WORST_DIFFERENCE = 6.0
"""A mean CIEDE2000 on unseen patches past which a calibration would do more harm than good."""
DARKEST_WHITE = 70


@dataclass(frozen=True)
class Reading:
    """What a camera made of the chart."""

    levels: Floats
    """[24, RGB] from 0 to 255, from dark skin to black."""
    faults: dict[int, str] = field(default_factory=dict)
    """Why a patch, counted from 0, cannot be trusted."""
    black: Floats = field(default_factory=lambda: np.zeros(3))
    picture: srgb.Pixels | None = None
    """The chart seen square on, with the sampled areas marked."""


@dataclass(frozen=True)
class Outcome:
    """A calibration and the evidence for it. The arrays have a row for each of the 24 patches."""

    calibration: Calibration
    reading: Reading
    faults: dict[int, str]
    spectra: Floats
    estimated: Floats
    """Spectra by the chart basis."""
    differences: dict[str, Floats]
    """CIEDE2000 `uncalibrated`, `fitted` and `leave_one_out`; NaN for a patch that was not used."""


def clipping(levels: Floats) -> dict[int, str]:
    faults = {int(patch): "clipped at black" for patch in np.flatnonzero(levels.min(axis=1) < 0.5)}
    return faults | {int(p): "clipped at white" for p in np.flatnonzero(levels.max(axis=1) >= 254)}


def calibrate(
    reading: Reading, spectra: Floats = CHART, lamp: Floats = D65, method: Method = "default"
) -> Outcome:
    """`spectra` are the patches' own, if a spectrometer has measured them."""
    weights = tristimulus_weights(lamp)
    patches = Patches.of(reading.levels, spectra @ weights, weights.sum(axis=0), reading.black)
    _require_a_chart(reading.levels)
    faults = _find_faults(patches, clipping(reading.levels) | reading.faults, method)
    used = _used(faults)

    correction = correcting.fit(patches[used], method)
    corrected = np.where(used[:, None], correction.xyz(patches.levels), patches.xyz)
    unseen = patches.xyz.copy()
    unseen[used] = correcting.leave_one_out(patches[used], method)
    chart = ChartBasis.fit(corrected, spectra)
    estimated = chart.reflectance(corrected)
    plain = srgb.to_xyz(patches.levels) * patches.white / srgb.D65_WHITE
    differences = {
        name: np.where(used, patches.differences(xyz), np.nan)
        for name, xyz in {
            "uncalibrated": plain,
            "fitted": corrected,
            "leave_one_out": unseen,
        }.items()
    }
    figures = {f"ciede2000_{name}": values for name, values in differences.items()} | {
        "xyz_rmse": 100 * rmse(corrected, patches.xyz),
        "spectral_rmse": rmse(estimated, spectra),
        "ciede2000_of_spectra": patches.differences(estimated @ weights),
    }
    notes = {name: round(float(values[used].mean()), 4) for name, values in figures.items()}
    calibration = Calibration(
        correction=correction,
        to_daylight=_to_daylight(weights),
        chart=chart.model_copy(update={"notes": {}}),
        notes=notes | {"left_out": {str(patch + 1): why for patch, why in faults.items()}},
    )
    return Outcome(calibration, reading, faults, spectra, estimated, differences)


def rmse(values: Floats, others: Floats) -> Floats:
    """Along the last axis, as in the paper's Table 2, which then takes the mean over patches."""
    return np.asarray(np.sqrt(np.mean((values - others) ** 2, axis=-1)))


def likeness(levels: Floats) -> float:
    """How like the chart these colours are, from -1 to 1, whatever the exposure and the cast."""

    def aspects(colours: Floats) -> Floats:
        red, green, blue = (colours / (colours.mean(axis=0) + 1e-6)).T
        values = np.array([red + green + blue, red - green, red + green - 2 * blue])
        values -= values.mean(axis=1, keepdims=True)
        return np.asarray(values / (np.linalg.norm(values, axis=1, keepdims=True) + 1e-6))

    return float(np.sum(aspects(levels) * aspects(_CHART_LEVELS)) / 3)


_CHART_LEVELS = srgb.from_xyz(CHART @ tristimulus_weights()).astype(np.float64)
LEAST_LIKENESS = 0.7


def _require_a_chart(levels: Floats) -> None:
    if np.ptp(levels / (levels.mean(axis=0) + 1e-6), axis=1).max() < 0.1:
        raise ValueError("the chart cannot calibrate: the patches have no colour")
    if likeness(levels) < LEAST_LIKENESS:
        raise ValueError(
            "the chart cannot calibrate: these are not the colours of a 24-patch ColorChecker "
            "in order from dark skin to black"
        )
    if (white := levels[GREYS].max()) < DARKEST_WHITE:
        raise ValueError(
            f"the chart cannot calibrate: it is too dark (white is {white:.0f} of 255). "
            "Raise the exposure until white is near 230"
        )


def _used(faults: dict[int, str]) -> NDArray[np.bool_]:
    return ~np.isin(np.arange(24), list(faults))


def _find_faults(patches: Patches, known: dict[int, str], method: Method) -> dict[int, str]:
    """Adds, worst first, the patches that the others show to be in shadow, in glare or covered."""
    faults = dict(known)
    while True:
        _require_enough(faults, method)
        [numbers] = np.nonzero(_used(faults))
        rest = patches[numbers]
        found = correcting.stiff_leave_one_out(rest)
        errors = rest.differences(found)
        # The offset keeps noise in the darkest patches from looking like a large ratio.
        brightness = np.log((found.mean(axis=1).clip(0) + 0.02) / (rest.xyz.mean(axis=1) + 0.02))
        unlit = np.abs(brightness) / max(0.18, 5 * float(np.median(np.abs(brightness))))
        covered = errors / max(12, 5 * float(np.median(errors)))
        worst = int(np.argmax(np.maximum(unlit, covered)))
        if unlit[worst] > 1:
            side = (
                "darker than it should be: in shadow"
                if brightness[worst] < 0
                else ("brighter than it should be: glare")
            )
            faults[int(numbers[worst])] = f"{side}, or covered"
        elif covered[worst] > 1:
            faults[int(numbers[worst])] = "the wrong colour: covered or faded"
        elif errors.mean() > WORST_DIFFERENCE:
            raise ValueError(
                f"the chart cannot calibrate: no correction fits its colours (CIEDE2000 "
                f"{errors.mean():.1f} on unseen patches; the limit is {WORST_DIFFERENCE:g}). "
                "Light it evenly, without glare, and turn off the camera's picture effects"
            )
        else:
            return dict(sorted(faults.items()))


def _require_enough(faults: dict[int, str], method: Method) -> None:
    used = _used(faults)
    if used.sum() < FEWEST_PATCHES[method] or used[GREYS].sum() < FEWEST_GREYS:
        raise ValueError(
            f"the chart cannot calibrate: {used.sum()} patches are usable, {used[GREYS].sum()} of "
            f"them grey, and the {method} method needs {FEWEST_PATCHES[method]} with "
            f"{FEWEST_GREYS} grey. {'. '.join(describe(faults))}"
        )


def describe(faults: dict[int, str]) -> list[str]:
    """A sentence for each kind of fault, which names its patches."""
    kinds: dict[str, list[str]] = {}
    for patch, why in sorted(faults.items()):
        kinds.setdefault(why, []).append(f"{patch + 1} ({PATCH_NAMES[patch]})")
    return [f"Patch {', '.join(patches)}: {why}" for why, patches in kinds.items()]


def _to_daylight(weights: Floats) -> Floats:
    """Fitted on the spectra of skin and lesions, for which it beats a general adaptation."""
    random = np.random.default_rng(0)
    shades = random.uniform(60, 240, (500, 1)) * random.uniform(
        [1, 0.55, 0.5], [1, 0.9, 0.9], (500, 3)
    )
    spectra = SkinBasis.shipped("skin").reflectance(srgb.to_xyz(shades))
    return np.linalg.lstsq(spectra @ weights, spectra @ tristimulus_weights())[0].round(6)
