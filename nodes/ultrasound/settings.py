"""What a user can say of a scanner that its files and streams may not."""

from collections.abc import Callable
from typing import Literal, Self

import numpy as np
from pydantic import Field, field_validator, model_validator

from dermaflow.imaging.ultrasound.echoes import (
    SOFT_TISSUE_M_S,
    Echoes,
    Signal,
    check_size,
    depth_step_mm,
)
from dermaflow.imaging.ultrasound.formats.raw import Layout
from dermaflow.protocols import Origin
from dermaflow.protocols.ultrasound import SAMPLE_TYPES, Acquisition, Scan
from dermaflow.runtime import Settings


class ProbeSettings(Settings):
    """Each of these, if set, takes the place of what the scanner says."""

    sampling_mhz: float | None = Field(None, ge=0.1, le=10_000)
    """Sampling rate. With the speed of sound it gives the spacing of the samples."""
    sound_speed_m_s: float | None = Field(None, ge=1000, le=2000)
    """Speed of sound. Unset, a sampling rate is converted at 1540."""
    sample_mm: float | None = Field(None, ge=1e-4, le=10)
    """Spacing of the samples, or of a picture's rows. None is ever assumed."""
    line_mm: float | None = Field(None, ge=1e-4, le=10)
    """Spacing of the lines, or of a picture's columns. Without it no width is measured."""
    frequency_mhz: float | None = Field(None, gt=0, le=1000)
    """The probe's frequency. Unset, it is read from the file or from the RF's spectrum."""
    signal: Signal | None = None
    """rf, iq, envelope (linear) or brightness (a picture), where the format does not say."""
    order: Literal["lines", "rows"] | None = None
    """Raw binary and OpenIGTLink: `lines` if whole scan lines follow each other, or `rows`."""

    def scan(self, echoes: Echoes, origin: Callable[[], Origin]) -> Scan:
        """`origin` is called only for a sound frame, so that a bad one uses up no number."""
        check_size(*echoes.samples.shape)
        samples, signal = echoes.samples, echoes.signal
        if (signal == "iq") != np.iscomplexobj(samples):
            raise ValueError(f"`signal` is {signal}, but the samples are {samples.dtype.name}")
        fallback = "complex64" if signal == "iq" else "float32"
        dtype = samples.dtype.name if samples.dtype.name in SAMPLE_TYPES else fallback
        with np.errstate(over="ignore"):
            samples = np.ascontiguousarray(samples, dtype)
        if samples.dtype.kind in "fc" and not np.isfinite(samples).all():
            raise ValueError("some of the samples are not finite numbers")

        speed = self.sound_speed_m_s
        sample_mm = self.sample_mm or (None if self.sampling_mhz else echoes.sample_mm)
        if not sample_mm and (sampling_mhz := self.sampling_mhz or echoes.sampling_mhz):
            speed = speed or SOFT_TISSUE_M_S
            sample_mm = depth_step_mm(sampling_mhz, speed)
        elif not self.sample_mm:
            speed = None  # The scanner made the conversion, at a speed of its own.
        acquisition = Acquisition(
            sample_mm=sample_mm,
            line_mm=self.line_mm or echoes.line_mm,
            frequency_mhz=self.frequency_mhz or echoes.frequency_mhz,
            sound_speed_m_s=speed,
            fault=echoes.fault,
        )
        return Scan(origin=origin(), samples=samples, signal=signal, acquisition=acquisition)


class RawSettings(ProbeSettings):
    samples: int | None = None
    """Raw binary: samples in a line."""
    lines: int | None = None
    """Raw binary: lines in a frame."""
    dtype: Literal["uint8", "int8", "uint16", "int16", "uint32", "int32", "float32"] = "uint16"
    """Raw binary: the type of a sample."""
    byte_order: Literal["little", "big"] = "little"
    """Raw binary: byte order."""
    header_bytes: int = Field(0, ge=0, le=2**28)
    """Raw binary: bytes before the first frame."""
    frame_header_bytes: int = Field(0, ge=0, le=2**28)
    """Raw binary: bytes before each frame."""
    offset: float | None = None
    """Raw binary: the value that stands for zero. RF needs none, and is checked against it."""

    @model_validator(mode="after")
    def _both_sizes(self) -> Self:
        if self.samples is not None and self.lines is not None:
            check_size(self.samples, self.lines)
        elif (self.samples, self.lines) != (None, None):
            raise ValueError("a raw layout needs both `samples` and `lines`")
        return self

    def layout(self) -> Layout | None:
        if not (self.samples and self.lines):
            return None
        return Layout(
            self.samples,
            self.lines,
            self.dtype,
            self.byte_order,
            self.order or "lines",
            self.header_bytes,
            self.frame_header_bytes,
            self.offset,
            self.signal or "rf",
        )


class ScanSettings(RawSettings):
    variable: str | None = None
    """NumPy, MATLAB and HDF5: the array to read, if the file has several."""
    axes: str | None = None
    """NumPy, MATLAB and HDF5: the array's axes in order, such as `frame,line,sample`."""

    @field_validator("axes", mode="before")
    @classmethod
    def _known_axes(cls, axes: object) -> str | None:
        if axes is None:
            return None
        listed = axes if isinstance(axes, list) else str(axes).replace(",", " ").split()
        names = [str(name).lower().removesuffix("s") for name in listed]
        if sorted(names) not in (["line", "sample"], ["frame", "line", "sample"]):
            raise ValueError("name `sample`, `line` and, for a third axis, `frame`, once each")
        return ",".join(names)
