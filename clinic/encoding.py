"""A session keeps a frame as its device delivered it: MJPEG stays MJPEG."""

import logging
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np
import xxhash
from numpy.typing import NDArray

from dermaflow.protocols import Frame, Message
from dermaflow.protocols.dermoscopy import EncodedFrame


def as_delivered(message: Message) -> Message:
    if type(message) is not Frame or message.encoded is None:
        return message
    return EncodedFrame(
        origin=message.origin,
        encoded=message.encoded,
        mm_per_pixel=message.mm_per_pixel,
        quality=message.quality,
        pixels_digest=_digest(message.pixels),
    )


def as_sent(message: Message) -> Message:
    """Undoes `as_delivered`."""
    if not isinstance(message, EncodedFrame):
        return message
    return Frame(
        origin=message.origin,
        pixels=_as_seen(message),
        encoded=message.encoded,
        mm_per_pixel=message.mm_per_pixel,
        quality=message.quality,
    )


def read_session(
    path: Path | str, streams: Collection[str] | None = None
) -> Iterator[tuple[str, Message]]:
    """Each stream's name and message, in order of capture, with every frame decoded."""
    from dermaflow.protocols.session import Session

    with Session(path) as session:
        for stream, message in session.messages(streams):
            yield stream, as_sent(message)
        if session.missing_parts or session.unsound_rows:
            logging.getLogger(__name__).warning("part of the session was missing or damaged")


def _as_seen(frame: EncodedFrame) -> NDArray[np.uint8]:
    """The pixels that the graph saw, by whichever decoding it had."""
    from dermaflow.imaging.pictures import decode_picture

    for naive in False, True:
        with suppress(ValueError):
            if _digest(pixels := decode_picture(frame.encoded, naive=naive)) == frame.pixels_digest:
                return pixels
    pixels = decode_picture(frame.encoded)
    logging.getLogger(__name__).critical(
        "this decoder gives other pixels than those recorded: the replay is not exact"
    )
    return pixels


def _digest(pixels: NDArray[np.uint8]) -> str:
    return xxhash.xxh3_64_hexdigest(np.ascontiguousarray(pixels).data)
