"""RF to B-mode."""

from pydantic import Field

from dermaflow.imaging.ultrasound.echoes import frequency_of
from dermaflow.protocols import BMode, Scan
from dermaflow.runtime import Input, Node, Output, Settings


class BModeConverter(Node):
    """Makes a B-mode picture of each scan: band-pass, envelope, depth gain, log compression."""

    class Config(Settings):
        range_db: float = Field(60, ge=50, le=120)
        """Dynamic range from black to white. Less than 50 would hide a lesion's own echoes."""
        gain_db: float = Field(0, ge=0, le=40)
        """Depth gain at the last sample, for scanners that apply too little of their own."""
        band_pass: bool = True
        """Whether to remove noise outside the echoes' band."""

    config: Config
    scans = Input(Scan)
    images = Output(BMode)

    def start(self) -> None:
        from dermaflow.imaging.ultrasound.bmode import to_bmode

        self._to_bmode = to_bmode

    def on_scans(self, scan: Scan) -> None:
        config, acquisition = self.config, scan.acquisition
        pixels, cycles_per_sample = self._to_bmode(
            scan.samples,
            scan.signal,
            range_db=config.range_db,
            gain_db=config.gain_db,
            band_pass=config.band_pass,
        )
        mhz = frequency_of(acquisition.frequency_mhz, cycles_per_sample, acquisition.sample_mm)
        compressed_here = scan.signal != "brightness"
        self.images.send(
            BMode(
                origin=scan.origin,
                pixels=pixels,
                acquisition=acquisition.model_copy(update={"frequency_mhz": mhz}),
                range_db=config.range_db if compressed_here else None,
                gain_db=config.gain_db if compressed_here else 0,
            )
        )
