"""Tells the kinds of video source apart, and keeps their passwords out of sight."""

import re
from pathlib import Path

from dermaflow.imaging.files import VIDEO_SUFFIXES

_URL = re.compile(
    r"(?P<scheme>[a-z][a-z0-9+]+://)(?P<login>.*@)?(?P<host>[^/?#]*)(?P<rest>.*)", re.I | re.S
)


def is_stream(source: str) -> bool:
    """True also of a mistyped address, which may hold a password all the same."""
    return bool(re.match(r"\s*[a-z][a-z0-9+]+:/|[^/\\]*:[^/\\]*@", source, re.IGNORECASE))


def is_video_file(source: str) -> bool:
    return not is_stream(source) and Path(source).suffix.lower() in VIDEO_SUFFIXES


def masked(source: str) -> str:
    """Of an address, only the scheme and host: cameras take passwords in the path and query too."""
    if not is_stream(source):
        return source
    url = _URL.fullmatch(source)
    if not url:
        return "***"
    if re.search("[/?#]", url["login"] or ""):  # No telling where the password ends.
        return f"{url['scheme']}***"
    login = "***@" if url["login"] else ""
    rest = "/***" if url["rest"].strip("/") else ""
    return f"{url['scheme']}{login}{url['host']}{rest}"
