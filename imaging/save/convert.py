"""Renders picture and video files."""

from pathlib import Path

from PIL import ExifTags, Image

from dermaflow.imaging.files import PICTURE_SUFFIXES, VIDEO_SUFFIXES
from dermaflow.imaging.pictures import load_picture
from dermaflow.imaging.save.enhancer import Enhancer
from dermaflow.imaging.save.writing import whole_file
from dermaflow.imaging.video import Video, write_video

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
                frames = (enhancer.enhance(raw.rgb()) for raw in video)
                write_video(partial, frames, chosen, video.fps)
        except ValueError as error:
            raise ValueError(f"{source.name}: {error}") from error
        return
    rendered = Image.fromarray(enhancer.enhance(load_picture(source)))
    exif = Image.Exif()
    exif[ExifTags.Base.ImageDescription] = f"SAVE rendering {enhancer.rendering}; {enhancer.camera}"
    with whole_file(target) as partial:
        rendered.save(partial, chosen, exif=exif, **_OPTIONS.get(chosen, {}))
