"""Chooses the learning rate, dropout and decay by Optuna's Gaussian-process search."""

import json
import warnings
from collections.abc import Callable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from dermaflow.training.datasets.folders import Tell

RANDOM_TRIALS = 3


@dataclass(frozen=True)
class Knobs:
    rate: float
    dropout: float
    decay: float
    """Of the weights."""


def tune(
    loss: Callable[[Knobs], float], first: Knobs, trials: int, seed: int, journal: Path, tell: Tell
) -> tuple[Knobs, list[dict[str, Any]]]:
    """The knobs with the least loss, and every trial. Those in `journal` are not run again."""
    import optuna

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    space: dict[str, Any] = {
        "rate": optuna.distributions.FloatDistribution(3e-5, 1e-2, log=True),
        "dropout": optuna.distributions.FloatDistribution(0, 0.5),
        "decay": optuna.distributions.FloatDistribution(1e-3, 1, log=True),
    }
    done = json.loads(journal.read_bytes()) if journal.exists() else []
    while len(done) < trials:
        knobs = first
        if done:
            # A new study for each trial, so that a resumed search asks what an unbroken one would.
            with warnings.catch_warnings(action="ignore"):
                sampler = optuna.samplers.GPSampler(
                    seed=seed * 1000 + len(done), n_startup_trials=RANDOM_TRIALS
                )
                study = optuna.create_study(sampler=sampler)
                study.add_trials(
                    optuna.create_trial(params=one["knobs"], distributions=space, value=one["loss"])
                    for one in done
                )
                knobs = Knobs(**{k: float(f"{v:.2g}") for k, v in study.ask(space).params.items()})
        done.append({"knobs": asdict(knobs), "loss": round(loss(knobs), 4)})
        tell(
            f"Trial {len(done)} of {trials}: rate {knobs.rate:g}, dropout {knobs.dropout:g},"
            f" decay {knobs.decay:g}: loss {done[-1]['loss']} on val."
        )
        journal.with_suffix(".part").write_text(json.dumps(done), encoding="utf-8")
        journal.with_suffix(".part").replace(journal)
    return Knobs(**min(done, key=lambda one: one["loss"])["knobs"]), done
