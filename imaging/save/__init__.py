"""SAVE: reflectance spectra estimated from RGB, and narrow-band pictures rendered from them.

The method is from "SAVE: Spectrum-Aided Visual Enhancement for AI-Based Skin Cancer Detection".
Equation numbers in this package are that paper's; docs/save.md writes them out.
"""

from dermaflow.imaging.save.calibration import Calibration
from dermaflow.imaging.save.enhancer import Enhancer
from dermaflow.imaging.save.modes import DEFAULT_MODE, MODES
from dermaflow.imaging.save.rendering import Band, Rendering

__all__ = ["DEFAULT_MODE", "MODES", "Band", "Calibration", "Enhancer", "Rendering"]
