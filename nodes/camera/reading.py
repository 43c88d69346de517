"""Turns picture and video files into frames."""

from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

from dermaflow.imaging.files import PICTURE_SUFFIXES, VIDEO_SUFFIXES, suffix_of
from dermaflow.protocols import Frame, Origin


def is_frame_file(path: Path) -> bool:
    return suffix_of(path) in PICTURE_SUFFIXES | VIDEO_SUFFIXES


def read_frames(path: Path, origin: Callable[[], Origin]) -> Iterator[Frame]:
    """Every frame of a file. Raises ValueError or OSError where it stops being readable."""
    if path.suffix.lower() not in VIDEO_SUFFIXES:
        yield read_picture(path, origin)
        return

    from dermaflow.imaging.video import Video

    with Video(path) as video:
        for raw in video:
            yield Frame(pixels=raw.rgb(), encoded=raw.jpeg, origin=origin())


def read_picture(path: Path, origin: Callable[[], Origin]) -> Frame:
    from dermaflow.imaging.pictures import decode_picture, is_dicom, read_bytes

    content = read_bytes(path)
    pixels = decode_picture(content)
    # A DICOM file's bytes would carry its patient's name into the recording.
    worth_keeping = len(content) < pixels.nbytes and not is_dicom(content)
    encoded = np.frombuffer(content, np.uint8) if worth_keeping else None
    return Frame(pixels=pixels, encoded=encoded, origin=origin())
