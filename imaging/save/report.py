"""A calibration's report: one HTML page that needs no other file."""

import base64
import io
from html import escape

import numpy as np
from matplotlib.figure import Figure

from dermaflow.imaging.save.calibrating import GREYS, Outcome, describe
from dermaflow.imaging.save.colorimetry import PATCH_NAMES, tristimulus_weights
from dermaflow.imaging.save.spectra import WAVELENGTHS

FIGURES = {
    "ciede2000_uncalibrated": "CIEDE2000, uncalibrated",
    "ciede2000_fitted": "CIEDE2000, fitted",
    "ciede2000_leave_one_out": "CIEDE2000, leave-one-out",
    "xyz_rmse": "XYZ RMSE, fitted (white is 100)",
    "spectral_rmse": "Spectral RMSE, chart basis, fitted",
    "ciede2000_of_spectra": "CIEDE2000 of those spectra",
}
_SERIES = {"uncalibrated": "#b8b8b8", "fitted": "#6baed6", "leave_one_out": "#08519c"}
_STYLE = """body { font: 15px/1.5 system-ui, sans-serif; max-width: 60rem; margin: 2rem auto;
padding: 0 1rem; color: #222; background: #fff } img { max-width: 100% }
table { border-collapse: collapse } td, th { padding: .15rem .8rem; text-align: left;
border-bottom: 1px solid #ddd }"""


def verdict(outcome: Outcome) -> str:
    """Leave-one-out is the error to expect on a colour that is not on the chart."""
    before, after = (np.nanmean(outcome.differences[k]) for k in ("uncalibrated", "leave_one_out"))
    if after >= before:
        return "On unseen colours this calibration is no better than none: do without it."
    if after <= 2:
        return "Good: on unseen colours the error is at about the limit of what the eye can tell."
    if after <= 4:
        return "Fair: even light, or a flat frame, should improve it."
    return "Poor: light the chart evenly and without glare, and turn off picture effects."


def page(outcome: Outcome, chart_name: str) -> str:
    notes, method = outcome.calibration.notes, outcome.calibration.correction.method
    summary = _table([[label, f"{notes[key]:.3f}"] for key, label in FIGURES.items()])
    left_out = "".join(f"<li>{escape(line)}</li>" for line in describe(outcome.faults))
    patches = _table(
        [
            [
                f"{patch + 1} {name}",
                ", ".join(f"{level:.0f}" for level in outcome.reading.levels[patch]),
                *(
                    "left out" if patch in outcome.faults else f"{values[patch]:.2f}"
                    for values in outcome.differences.values()
                ),
            ]
            for patch, name in enumerate(PATCH_NAMES)
        ],
        ["Patch", "RGB", "Uncalibrated", "Fitted", "Leave-one-out"],
    )
    return f"""<!doctype html>
<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">
<title>Camera calibration</title><style>{_STYLE}</style>
<h1>Camera calibration</h1>
<p>From {escape(chart_name)}, by the {method} method, on {24 - len(outcome.faults)} of 24 patches.
It holds while the camera keeps the exposure, white balance and lamp that the chart had.</p>
<p><strong>{verdict(outcome)}</strong></p>
{summary}
<p>Each figure is a mean over the patches used. Leave-one-out scores each patch by a fit to the
others, so it is the one to judge by.</p>
{f"<h2>Left out</h2><ul>{left_out}</ul>" if left_out else ""}
<h2>Colour</h2>{_embed(_colour_plots(outcome), "The patches, the tone curve and the errors")}
<h2>Spectra</h2><p>Solid lines are the reference. Dashed ones are estimated from RGB, not measured.
</p>{_embed(_spectrum_plots(outcome), "Reference and estimated spectra of the 24 patches")}
<h2>CIEDE2000 by patch</h2>{patches}
</html>
"""


def _table(rows: list[list[str]], header: list[str] | None = None) -> str:
    def row(cells: list[str], tag: str) -> str:
        return "<tr>" + "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in cells) + "</tr>"

    head = row(header, "th") if header else ""
    return f"<table>{head}{''.join(row(cells, 'td') for cells in rows)}</table>"


def _embed(figure: Figure, description: str) -> str:
    figure.savefig(png := io.BytesIO(), format="png", dpi=110)
    encoded = base64.b64encode(png.getvalue()).decode()
    return f'<img alt="{description}" src="data:image/png;base64,{encoded}">'


def _colour_plots(outcome: Outcome) -> Figure:
    figure = Figure((9, 6.4), layout="constrained")
    axes = figure.subplot_mosaic("AB;CC")
    reading = outcome.reading
    swatches = reading.levels.reshape(4, 6, 3) / 255
    axes["A"].imshow(swatches if reading.picture is None else reading.picture)
    axes["A"].set_title("The patches, as read")
    axes["A"].set_axis_off()

    levels = np.linspace(0, 255, 64)
    greys = [patch for patch in range(24)[GREYS] if patch not in outcome.faults]
    # A ramp in the colour that this camera gives to grey.
    cast = reading.levels[greys].mean(axis=0) / reading.levels[greys, 1].mean()
    fitted = outcome.calibration.correction.xyz(levels[:, None] * cast)[:, 1]
    luminance = outcome.spectra[greys] @ tristimulus_weights()[:, 1]
    axes["B"].plot(levels, fitted, color=_SERIES["leave_one_out"], label="fitted")
    axes["B"].plot(reading.levels[greys, 1], luminance, "ko", label="grey patches")
    axes["B"].set(title="Tone curve", xlabel="green level", ylabel="Y", ylim=(-0.02, 1.1))
    axes["B"].legend()

    numbers = np.arange(1, 25)
    for place, (name, colour) in enumerate(_SERIES.items(), -1):
        errors, label = outcome.differences[name], name.replace("_", "-")
        axes["C"].bar(numbers + 0.28 * place, errors, 0.28, color=colour, label=label)
    axes["C"].set(xlabel="patch", ylabel="CIEDE2000", xticks=numbers, xlim=(0.3, 24.7))
    axes["C"].legend(ncols=3, loc="lower center", bbox_to_anchor=(0.5, 1), frameon=False)
    return figure


def _spectrum_plots(outcome: Outcome) -> Figure:
    figure = Figure((9, 5.6))
    figure.subplots_adjust(0.07, 0.09, 0.99, 0.95, wspace=0.08, hspace=0.3)
    for patch, plot in enumerate(figure.subplots(4, 6, sharex=True, sharey=True).flat):
        plot.plot(WAVELENGTHS, outcome.spectra[patch], color="black", linewidth=1)
        if patch not in outcome.faults:
            plot.plot(WAVELENGTHS, outcome.estimated[patch], "--", color=_SERIES["leave_one_out"])
        plot.set_title(f"{patch + 1} {PATCH_NAMES[patch]}", fontsize=9)
        plot.set(ylim=(0, 1), xticks=(450, 700))
    figure.supxlabel("wavelength (nm)", fontsize=10)
    figure.supylabel("reflectance", fontsize=10, x=0.005)
    return figure
