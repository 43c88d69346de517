"""What may be said of one B-mode picture, and in what words."""

from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from dermaflow.imaging.ultrasound import blocks
from dermaflow.imaging.ultrasound.echoes import Mask
from dermaflow.imaging.ultrasound.lesions import MIN_THICKNESS_MM, MIN_WIDTH_MM
from dermaflow.imaging.ultrasound.measure import Section, measure, why_not_measurable
from dermaflow.protocols.ultrasound import BMode, MeasuredLesion, Sonogram

if TYPE_CHECKING:
    from dermaflow.models.ultrasound import UltrasoundModel

Fields = dict[str, Any]


@dataclass(frozen=True)
class Interpreter:
    published: bool = False
    block: int = 16
    model: "UltrasoundModel | None" = None

    def interpret(self, image: BMode) -> Sonogram:
        return Sonogram(origin=image.origin, shape=image.pixels.shape, **self._fields(image))

    def _fields(self, image: BMode) -> Fields:
        made = image.acquisition
        if made.fault:
            return {"status": "rejected", "reason": made.fault}
        why_not = why_not_measurable(made.sample_mm, made.frequency_mhz)
        if why_not or not made.sample_mm:
            return self._blocks_only(image, why_not)
        section = measure(image.pixels, made.sample_mm, made.line_mm, image.range_db, image.gain_db)
        if section is None:
            reason = "no probe contact: no skin surface is in view under the water or gel"
            return {"status": "rejected", "reason": reason}
        if not section.is_skin:
            return self._blocks_only(image, section.doubt)
        if self.published:
            why_not = "the published method marks blocks in every frame, healthy or not"
            fields = self._blocks_only(image, why_not)
        else:
            fields = self._measured(image, section)
        if self.model and section.lesions:
            fields |= _scores(self.model, image, fields)
        return fields

    def _blocks_only(self, image: BMode, why: str | None) -> Fields:
        segment = blocks.published_map if self.published else blocks.echo_poor_map
        marked = segment(image.pixels, self.block)
        tally = f"{marked.sum()} of {marked.size} blocks marked"
        return {
            "status": "uncertain",
            "reason": f"block map only ({tally}), no skin measurements: {why}",
            **self._block_map(marked),
        }

    def _measured(self, image: BMode, section: Section) -> Fields:
        speed = image.acquisition.sound_speed_m_s
        at = f"{speed:g} m/s" if speed else "the scanner's own speed of sound"
        return _verdict(section, image.acquisition.line_mm) | {
            "lesions": [MeasuredLesion(**asdict(lesion)) for lesion in section.lesions],
            "sound_speed_m_s": speed,
            "caveat": f"Ultrasound thickness at {at}, not Breslow depth. "
            "Validated only in simulation.",
            "surface": section.surface,
            "outlines": section.mask,
            **self._block_map(blocks.covered_blocks(section.mask, image.pixels.shape, self.block)),
        }

    def _block_map(self, suspicious: Mask) -> Fields:
        return {"block": self.block, "blocks": suspicious * np.uint8(255)}


def _verdict(section: Section, line_mm: float | None) -> Fields:
    doubts = [section.doubt] if section.doubt else []
    if not all(lesion.floor_seen for lesion in section.lesions):
        doubts.append("the lesion's floor is out of reach, so its thickness is a lower bound")
    if not all(lesion.sides_seen for lesion in section.lesions):
        doubts.append("the lesion runs out of view, so its size is a lower bound")
    if doubts:
        return {"status": "uncertain", "reason": "; ".join(doubts)}
    if section.lesions:
        return {"status": "ok"}
    reason = "no echo-poor region in the dermis"
    if line_mm:  # Without it, the least size that would be found is unknown.
        reason += f" of {MIN_WIDTH_MM:g} x {MIN_THICKNESS_MM:g} mm or more"
    return {"status": "no_lesion", "reason": reason}


def _scores(model: "UltrasoundModel", image: BMode, fields: Fields) -> Fields:
    card = model.card
    why_not = card.why_not_for(simulated=image.origin.simulated)
    if image.gain_db or image.range_db not in (None, card.range_db):
        why_not = f"the model needs B-mode with range_db {card.range_db:g} and no gain_db"
    if why_not:
        reasons = fields.get("reason"), f"no probabilities: {why_not}"
        return {"reason": "; ".join(filter(None, reasons))}
    probabilities = model.probabilities(image.pixels)
    malignancy = round(card.malignancy(probabilities), 4)
    cleared = False if fields["status"] == "ok" and card.can_clear else None
    return {
        "probabilities": probabilities,
        "malignancy": malignancy,
        "refer": True if malignancy >= card.threshold else cleared,
        "model": card.name,
    }
