import itertools
from pathlib import Path
from typing import BinaryIO

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from dermaflow.clinic.words import PRIOR, headline
from dermaflow.imaging.ultrasound import ColourMap
from dermaflow.protocols import BMode, Detection, Failure, Finding, Frame, Origin, Sonogram
from dermaflow.runtime import Input, Join, Node, Settings


class Pictures(Node):
    """Saves frames with their findings drawn on, as JPEG, in NAME/ in the run's --out folder."""

    class Config(Settings):
        every_s: float = Field(1, ge=0)
        """The least capture time between two pictures of one source. 0 keeps every frame."""
        colour_map: ColourMap = "grey"
        """For B-mode pictures."""

    config: Config
    frames = Input(Frame, optional=True)
    detections = Input(Detection, optional=True)
    images = Input(BMode, optional=True)
    sonograms = Input(Sonogram, optional=True)
    dermoscopy = Join(frames, detections)
    ultrasound = Join(images, sonograms)

    def start(self) -> None:
        self._folder = self.host.run.out / self.host.name
        self._last_ns: dict[str, int] = {}

    def on_dermoscopy(self, frame: Frame, finding: Detection) -> None:
        from dermaflow.clinic.drawing.dermoscopy import draw

        if self._is_due(frame.origin):
            self._save(draw(frame, finding), finding)

    def on_ultrasound(self, image: BMode, finding: Sonogram) -> None:
        from dermaflow.clinic.drawing.ultrasound import draw

        if self._is_due(image.origin):
            self._save(draw(image, finding, self.config.colour_map), finding, finding.caveat)

    def on_failure(self, failure: Failure) -> None:
        if failure.node == self.host.name:
            self.log.critical("a picture could not be saved")

    def _is_due(self, origin: Origin) -> bool:
        last_ns = self._last_ns.get(origin.source)
        if last_ns is not None and abs(origin.time_ns - last_ns) < self.config.every_s * 1e9:
            return False
        if self.config.every_s:
            self._last_ns[origin.source] = origin.time_ns
        return True

    def _save(self, drawn: NDArray[np.uint8], finding: Finding, caveat: str | None = None) -> None:
        from PIL import Image

        from dermaflow.imaging.drawing import captioned

        origin = finding.origin
        lines = [line for line in (headline(finding), *_details(finding), caveat) if line]
        picture = Image.fromarray(captioned(drawn, lines, simulated=origin.simulated))
        stem = f"{Path(origin.source).stem[:60]}_{origin.seq:06d}"
        with new_picture(self._folder, stem) as file:
            picture.save(file, "JPEG", quality=92, subsampling=0)


def new_picture(folder: Path, stem: str) -> BinaryIO:
    """STEM.jpg or, so that nothing is overwritten, STEM_2.jpg and so on."""
    folder.mkdir(parents=True, exist_ok=True)
    names = (
        f"{stem}_{number}.jpg" if number > 1 else f"{stem}.jpg" for number in itertools.count(1)
    )
    return next(folder / name for name in names if not (folder / name).exists()).open("xb")


def _details(finding: Finding) -> list[str | None]:
    if not finding.probabilities:
        return [finding.reason]
    ranked = sorted(finding.probabilities.items(), key=lambda item: -item[1])[:3]
    scores = ", ".join(f"{name} {probability:.0%}" for name, probability in ranked)
    if finding.malignancy is not None:
        scores = f"Malignancy {finding.malignancy:.0%}. {scores}"
    return [finding.reason, scores, PRIOR]
