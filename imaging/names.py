"""Names as people mean them, whatever the letter case and however a system spells the accents."""

import unicodedata
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

_INVISIBLE = dict.fromkeys(map(ord, "\0\N{SOFT HYPHEN}\u200b\u200e\u200f\u2060\ufeff"))


def fold(text: str) -> str:
    """The same for any two spellings that read alike. macOS stores an accent apart, for one."""
    plain = unicodedata.normalize("NFKC", text).casefold().translate(_INVISIBLE)
    return " ".join(plain.split())


def locate(path: Path) -> Path:
    """The file that Windows or macOS would open for `path`, or `path` if there is no single one."""
    with suppress(OSError):
        if not path.exists() and path.name:
            folder = locate(path.parent)
            names = _listing(folder.absolute(), folder.stat().st_mtime_ns).get(fold(path.name), [])
            return folder / (names[0] if len(names) == 1 else path.name)
    return path


@lru_cache(maxsize=32)
def _listing(folder: Path, modified_ns: int) -> dict[str, list[str]]:
    names: dict[str, list[str]] = {}
    for path in folder.iterdir():
        names.setdefault(fold(path.name), []).append(path.name)
    return names
