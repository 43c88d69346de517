"""Skin ultrasound on arrays, which are [sample, line] with the probe at the top."""

from typing import Literal

ColourMap = Literal["grey", "skin", "hot", "viridis"]
