"""Renders picture and video files."""

from itertools import chain
from pathlib import Path

import cv2
from PIL import ExifTags, Image

from dermaflow.imaging.files import PICTURE_SUFFIXES, VIDEO_SUFFIXES
from dermaflow.imaging.pictures import load_picture
from dermaflow.imaging.save.enhancer import Enhancer
from dermaflow.imaging.save.writing import whole_file
from dermaflow.imaging.video import Video, opencv_name

PICTURE_FORMATS = {".png": "PNG", ".bmp": "BMP", ".webp": "WEBP", ".tif": "TIFF", ".tiff": "TIFF"}
PICTURE_FORMATS |= dict.fromkeys((".jpg", ".jpeg", ".jpe", ".jfif"), "JPEG")
VIDEO_CODECS = {".mp4": "mp4v", ".m4v": "mp4v", ".mov": "mp4v", ".avi": "MJPG", ".mkv": "FFV1"}
_OPTIONS: dict[str, dict[str, int]] = {
    "JPEG": {"quality": 95, "subsampling": 0},
    "PNG": {"compress_level": 3},
    "WEBP": {"lossless": True},
}


def is_video(path: Path) -> bool:
    return path.suffix.lower() in VIDEO_SUFFIXES


def target_name(source: Path) -> str:
    """The same name, so that labels still match, unless its format is one that we only read."""
    if source.suffix.lower() in PICTURE_FORMATS | VIDEO_CODECS:
        return source.name
    stem = (
        source.stem if source.suffix.lower() in PICTURE_SUFFIXES | VIDEO_SUFFIXES else source.name
    )
    return stem + (".mp4" if is_video(source) else ".png")


def convert(enhancer: Enhancer, source: Path, target: Path) -> None:
    """`target`'s suffix chooses its format. Nothing of the source's metadata is carried over."""
    formats = VIDEO_CODECS if is_video(source) else PICTURE_FORMATS
    if (chosen := formats.get(target.suffix.lower())) is None:
        raise ValueError(f"{target.name}: the name must end in one of {', '.join(formats)}")
    if is_video(source):
        try:
            with Video(source) as video, whole_file(target) as partial:
                _write_video(enhancer, video, partial, chosen)
        except ValueError as error:
            raise ValueError(f"{source.name}: {error}") from error
        return
    rendered = Image.fromarray(enhancer.enhance(load_picture(source)))
    exif = Image.Exif()
    exif[ExifTags.Base.ImageDescription] = f"SAVE rendering {enhancer.rendering}; {enhancer.camera}"
    with whole_file(target) as partial:
        rendered.save(partial, chosen, exif=exif, **_OPTIONS.get(chosen, {}))


def _write_video(enhancer: Enhancer, video: Video, path: Path, codec: str) -> None:
    frames = (raw.rgb() for raw in video)
    first = next(frames)
    # The encoder would cut an odd row or column off, so the last one is repeated.
    below, beside = (side % 2 for side in first.shape[:2])
    size = first.shape[1] + beside, first.shape[0] + below
    fourcc = cv2.VideoWriter.fourcc(*codec)
    writer = cv2.VideoWriter(opencv_name(path), cv2.CAP_FFMPEG, fourcc, video.fps, size)
    if not writer.isOpened():
        raise ValueError(f"{codec} cannot encode {size[0]} x {size[1]} at {video.fps:g} frames/s")
    count = 0
    try:
        for count, frame in enumerate(chain([first], frames), 1):
            if frame.shape != first.shape:
                raise ValueError(f"the picture changes size at frame {count}")
            bgr = cv2.cvtColor(enhancer.enhance(frame), cv2.COLOR_RGB2BGR)
            writer.write(cv2.copyMakeBorder(bgr, 0, below, 0, beside, cv2.BORDER_REPLICATE))
    finally:
        writer.release()
    # The writer reports no errors, not even a full disk.
    if cv2.VideoCapture(opencv_name(path)).get(cv2.CAP_PROP_FRAME_COUNT) < count - 1:
        raise OSError("the video could not be written in full: is the disk full?")
