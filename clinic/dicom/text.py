"""Users' text as DICOM's values, which reserve some characters and limit the length."""

import re

# Full-width twins read the same, and separate nothing.
_BACKSLASH = str.maketrans({"\\": "\N{FULLWIDTH REVERSE SOLIDUS}"})
_NAME_MARKS = _BACKSLASH | str.maketrans(
    {"=": "\N{FULLWIDTH EQUALS SIGN}", "^": "\N{FULLWIDTH CIRCUMFLEX ACCENT}"}
)
_SPELLINGS = " / "
_NAME_BYTES = 64


def short(text: str, most_bytes: int = 64) -> str:
    """One line for a value of limited length. Archives count bytes, whatever the standard says."""
    line = " ".join(long(text).translate(_BACKSLASH).split())
    if len(line.encode()) <= most_bytes:
        return line
    return line.encode()[: most_bytes - 3].decode(errors="ignore") + "…"


def long(text: str) -> str:
    """For free text, where the only control characters allowed are those that end a line."""
    lines = (re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", line) for line in text.splitlines())
    return "\r\n".join(lines)


def name_as_shown(person_name: str) -> str:
    """`Family^Given^Middle=漢字^名` becomes `Family, Given, Middle / 漢字, 名`."""
    groups = (group.rstrip("^ ").replace("^", ", ") for group in person_name.split("="))
    return _SPELLINGS.join(groups).strip(" /")


def person_name(name: str) -> str:
    """Undoes `name_as_shown`. A name with no comma stays whole: its order cannot be known."""
    groups = name.translate(_NAME_MARKS).split(_SPELLINGS, 2)
    parts = ("^".join(part.strip() for part in group.split(",", 4)) for group in groups)
    # A closing ^ marks a single part as meant, and not as the retired unstructured form.
    fitted = (short(part, _NAME_BYTES - 1) for part in parts)
    return "=".join(part if "^" in part or not part else f"{part}^" for part in fitted)
