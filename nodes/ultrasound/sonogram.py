"""B-mode to findings."""

from dataclasses import asdict
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from pydantic import Field

from dermaflow.nodes.ultrasound.sweep import Sweep
from dermaflow.protocols.ultrasound import BMode, MeasuredLesion, Sonogram
from dermaflow.runtime import Input, Node, Output, Settings

if TYPE_CHECKING:
    from dermaflow.imaging.ultrasound.measure import Section

Fields = dict[str, Any]


class SonogramReader(Node):
    """Finds the skin and its lesions in each B-mode picture, and measures them."""

    class Config(Settings):
        method: Literal["skin", "published"] = "skin"
        """`published` is the paper's block DCT with Otsu's threshold, which measures nothing."""
        block: int = Field(16, ge=4, le=32)
        """The side of a block of the block map, in pixels."""

    config: Config
    images = Input(BMode)
    findings = Output(Sonogram)

    def start(self) -> None:
        from dermaflow.imaging.ultrasound import blocks, measure

        self._blocks, self._measure = blocks, measure
        self._sweep = Sweep()

    def on_images(self, image: BMode) -> None:
        fields = self._segment(image)
        finding = Sonogram(origin=image.origin, shape=image.pixels.shape, **fields)
        self.findings.send(self._sweep.add(finding))

    def _segment(self, image: BMode) -> Fields:
        pixels, made, block = image.pixels, image.acquisition, self.config.block
        if made.fault:
            return {"status": "rejected", "reason": made.fault}
        if self.config.method == "published":
            why = "the published method marks blocks in every frame, healthy or not"
            return self._unmeasured(why, self._blocks.published_map(pixels, block))
        why_not = self._measure.why_not_measurable(made.sample_mm, made.frequency_mhz)
        if why_not or not made.sample_mm:
            return self._unmeasured(why_not, self._blocks.echo_poor_map(pixels, block))
        section = self._measure.measure(
            pixels, made.sample_mm, made.line_mm, image.range_db, image.gain_db
        )
        if section is None:
            reason = "no probe contact: no skin surface is in view under the water or gel"
            return {"status": "rejected", "reason": reason}
        speed = f"{made.sound_speed_m_s:g} m/s" if made.sound_speed_m_s else None
        covered = self._blocks.covered_blocks(section.mask, pixels.shape, block)
        return _verdict(section) | {
            "lesions": [MeasuredLesion(**asdict(lesion)) for lesion in section.lesions],
            "sound_speed_m_s": made.sound_speed_m_s,
            "caveat": f"Ultrasound thickness at {speed or 'the speed of sound set in the scanner'}"
            ", not Breslow depth. Validated only in simulation.",
            "surface": section.surface,
            "outlines": section.mask,
            **self._block_map(covered),
        }

    def _unmeasured(self, why: str | None, suspicious: Any) -> Fields:
        reason = f"block map only, no skin measurements: {why}"
        return {"status": "uncertain", "reason": reason, **self._block_map(suspicious)}

    def _block_map(self, suspicious: Any) -> Fields:
        return {"block": self.config.block, "blocks": suspicious * np.uint8(255)}


def _verdict(section: "Section") -> Fields:
    doubts = [section.doubt] if section.doubt else []
    if not all(lesion.floor_seen for lesion in section.lesions):
        doubts.append("the lesion's floor is out of reach, so its thickness is a lower bound")
    if not all(lesion.sides_seen for lesion in section.lesions):
        doubts.append("the lesion runs out of view, so its size is a lower bound")
    if doubts:
        return {"status": "uncertain", "reason": "; ".join(doubts)}
    if section.lesions:
        return {"status": "ok"}
    return {"status": "no_lesion", "reason": "no echo-poor region in the dermis"}
