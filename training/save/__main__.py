from pathlib import Path
from typing import Annotated

import torch
import typer

from dermaflow.imaging.save import Enhancer, contrast, narrowband
from dermaflow.imaging.save.colorimetry import CHART, tristimulus_weights
from dermaflow.imaging.save.spectra import ChartBasis
from dermaflow.imaging.save.stored import SHIPPED, Stored
from dermaflow.training.save import maps, measured, skin
from dermaflow.training.save.outlined import read_pairs

CHART_CREDIT = "ColorChecker spectra: BabelColor, through colour-science."
NBI_CREDIT = f"Narrow-band patch colours: the SAVE project. {CHART_CREDIT}"
PIGMENT_CREDIT = "Haemoglobin: S. Prahl, OMLC. Melanin: Sarna and Swartz, as tabulated at OMLC."
SKIN_CREDIT = (
    "ISSA skin spectra: Lu et al., Scientific Data 12:487 (2025), CC BY 4.0. "
    f"NIST skin spectra: Cooksey, Allen and Tsai, J. Res. NIST 122:26 (2017). {PIGMENT_CREDIT} "
    f"{CHART_CREDIT}"
)
LESION_CREDIT = "HAM10000 (Tschandl et al., CC BY-NC 4.0) and ISIC 2017 (Codella et al., CC0)."


def refit(
    data: Annotated[Path, typer.Argument(help="The folder that holds spectra/ and dermoscopy/.")],
) -> None:
    """Refit SAVE's coefficients, in place. No test split is read.

    New coefficients rename the renderings, so models trained on the old ones must be retrained.
    """
    torch.set_num_threads(1)
    folder = data / "spectra"
    pigments = measured.Pigments.read(folder)
    spectra = [read(folder, "train", "val") for read in (measured.issa, measured.nist)]
    _ship("skin", skin.fit(spectra[0], spectra[1], pigments), SKIN_CREDIT)
    _ship("chart", ChartBasis.fit(CHART @ tristimulus_weights(), CHART), CHART_CREDIT)

    reference = measured.narrow_band_patches(folder)
    _ship("save", narrowband.fit(CHART, reference, "save"), NBI_CREDIT)
    paper = narrowband.fit(CHART, reference, "paper", "gamma")
    _ship("paper", paper.model_copy(update={"basis": "chart"}), NBI_CREDIT)
    for rendering in maps.fit(spectra[0], pigments, Enhancer.default()):
        _ship(rendering.name, rendering, SKIN_CREDIT)

    [pairs] = read_pairs(data / "dermoscopy", ["train"], 1000, typer.echo)
    best = contrast.search(pairs, Enhancer.default())
    _ship("contrast", best.model_copy(update={"name": "contrast"}), LESION_CREDIT)


def _ship(name: str, fitted: Stored, credit: str) -> None:
    credited = fitted.model_copy(update={"notes": fitted.notes | {"fitted_on": credit}})
    (path := SHIPPED / f"{name}.json").write_text(credited.to_json(), encoding="utf-8")
    typer.echo(f"Wrote {path}")


if __name__ == "__main__":
    typer.run(refit)
