"""Trains the skin basis."""

import numpy as np
import torch
from scipy.ndimage import gaussian_filter1d
from scipy.special import logit
from torch import Tensor, nn

from dermaflow.imaging.save import srgb
from dermaflow.imaging.save.colorimetry import CHART, tristimulus_weights
from dermaflow.imaging.save.spectra import WAVELENGTHS, Layer, SkinBasis, resample
from dermaflow.imaging.save.srgb import Floats
from dermaflow.training.save import prior
from dermaflow.training.save.measured import Pigments

COMPONENTS = 16
WIDTH = 40
STEPS = 20_000
_EVERY_5_NM = np.s_[..., ::5]


def fit(issa: Floats, nist: Floats, pigments: Pigments, steps: int = STEPS) -> SkinBasis:
    """Learns the likeliest spectrum for each colour, and that the spectrum must have that colour.

    Measured skin settles its own colours, simulated lesions those around it, and paint the rest.
    """
    random = np.random.default_rng(0)
    torch.manual_seed(0)
    issa = prior.complete(issa, nist)
    lesions = prior.lesions(np.vstack([issa, nist]), pigments, 20_000, random)
    surfaces = prior.surfaces(10_000, random)
    # Each source, how many of it are in a batch, and how much the errors of all those count.
    sources = [(issa, 160, 1), (nist, 24, 0.1), (lesions, 96, 0.1), (surfaces, 48, 0.02)]
    sources.append((CHART, 12, 0.004))

    mean, components = _components([random.choice(spectra, 3000) for spectra, _, _ in sources[:4]])
    weights = tristimulus_weights()
    observer = _tensor(resample(WAVELENGTHS[_EVERY_5_NM], np.eye(81)) @ weights)
    decoder, centre = _tensor(components[_EVERY_5_NM]), _tensor(mean[_EVERY_5_NM])
    cube = srgb.to_xyz(255 * random.beta(0.7, 0.7, (50_000, 3)))
    xyz = np.vstack([*(spectra @ weights for spectra, _, _ in sources), cube])
    features, colours = _tensor(SkinBasis.features(xyz)), _lab(_tensor(xyz))
    targets = _tensor(np.vstack([spectra[_EVERY_5_NM] for spectra, _, _ in sources]))
    importance = _tensor(np.concatenate([np.full(n, share / n) for _, n, share in sources]))
    edges = np.cumsum([0, *(len(spectra) for spectra, _, _ in sources), len(cube)])
    counts = [*(n for _, n, _ in sources), 128]

    layers = [nn.Linear(3, WIDTH), nn.Linear(WIDTH, WIDTH), nn.Linear(WIDTH, COMPONENTS)]
    network = nn.Sequential(layers[0], nn.Tanh(), layers[1], nn.Tanh(), layers[2])
    optimiser = torch.optim.Adam(network.parameters(), betas=(0.9, 0.99), fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 0.01, steps, pct_start=0.1)
    for _ in range(steps):
        rows = torch.from_numpy(
            random.integers(np.repeat(edges[:-1], counts), np.repeat(edges[1:], counts))
        )
        scores = network(features[rows])
        spectra = torch.sigmoid(scores @ decoder + centre)
        known = len(importance)
        misfit = (spectra[:known] - targets[rows[:known]]).square().mean(dim=1).sqrt() @ importance
        colour_error = (_lab(spectra @ observer) - colours[rows]).norm(dim=1).mean()
        # Where no spectrum is known, many have the right colour: take a smooth one.
        roughness = spectra[known:].diff(n=2).square().mean()
        loss = misfit + 0.002 * colour_error + roughness
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        schedule.step()

    *hidden, last = (
        Layer(weights=layer.weight.detach().numpy().T, bias=layer.bias.detach().numpy())
        for layer in layers
    )
    return SkinBasis(
        hidden=tuple(hidden),
        scores=last,
        components=Layer(weights=components.round(5), bias=mean.round(5)),
    )


def _components(samples: list[Floats]) -> tuple[Floats, Floats]:
    """The mean log-odds and its principal components, scaled to suit scores near 1."""
    odds = gaussian_filter1d(logit(np.vstack(samples)), 2.5, mode="nearest")
    mean = odds.mean(axis=0)
    variances, axes = np.linalg.eigh(np.cov(odds.T))
    spread = np.sqrt(variances[::-1][:COMPONENTS, None])
    return mean, np.maximum(spread, 1) * axes.T[::-1][:COMPONENTS]


def _lab(xyz: Tensor) -> Tensor:
    """CIELAB with a softer toe, whose gradient is finite at black."""
    x, y, z = ((xyz / _tensor(srgb.D65_WHITE) + 0.004) ** (1 / 3)).unbind(dim=1)
    return torch.stack([116 * y, 500 * (x - y), 200 * (y - z)], dim=1)


def _tensor(values: Floats) -> Tensor:
    return torch.tensor(np.ascontiguousarray(values), dtype=torch.float32)
