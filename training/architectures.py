"""Every dermoscopy architecture that `train` offers, and which options each family takes."""

from dataclasses import fields
from importlib import import_module
from importlib.util import find_spec
from typing import Any

from dermaflow.training.detectors.recipes import DETECTORS
from dermaflow.training.recipes import ARCHITECTURES
from dermaflow.training.runs import Plan

GABOR = "gabor-cnn"
NAMES = (*ARCHITECTURES, *DETECTORS, GABOR)

_YOLOS = [name for name, recipe in DETECTORS.items() if recipe.is_yolo]
_TAKEN_BY = {
    "input": [*ARCHITECTURES, *DETECTORS],
    **dict.fromkeys(["own_finder", "only"], (*ARCHITECTURES,)),
    **dict.fromkeys(["preset", "side"], (*DETECTORS, GABOR)),
    "batch": [*DETECTORS],
    **dict.fromkeys(["weights", "trust"], _YOLOS),
    **dict.fromkeys(["no_gabor", "plain_cnn", "trials"], (GABOR,)),
}


def given(plan: Plan) -> list[str]:
    """The options that are not at their defaults."""
    return [field.name for field in fields(plan)[1:] if getattr(plan, field.name) != field.default]


def pipeline_for(plan: Plan) -> Any:
    """The module with `usable` and `train` for this plan, once it is sure to be a possible one."""
    name = plan.architecture
    if name not in NAMES:
        raise ValueError(f"there is no architecture {name!r}; there are {', '.join(NAMES)}")
    for option in given(plan):
        if name not in (takers := _TAKEN_BY.get(option, NAMES)):
            raise ValueError(f"--{option.replace('_', '-')} is for {', '.join(takers)}, not {name}")
    if name in DETECTORS and plan.input == "both":
        raise ValueError(f"{name} reads one picture: rgb or save, not both")
    require("torch", "timm", "onnxscript", *["ultralytics"] * (name in _YOLOS))
    require(*["optuna"] * (name == GABOR and plan.trials != 0))
    family = ".detectors" if name in DETECTORS else ".gabor" if name == GABOR else ""
    return import_module(f"dermaflow.training{family}.pipeline")


def require(*packages: str) -> None:
    if missing := [name for name in packages if not find_spec(name)]:
        raise ValueError(f"this needs {missing[0]}: install dermaflow with its `train` extra")
