"""Users' text as DICOM's values, which reserve some characters and limit the length."""

import re

LIMIT = 64
"""Characters in a long string, and in each spelling of a name."""

# A full-width twin reads the same, and separates nothing.
_BACKSLASH = str.maketrans({"\\": "\N{FULLWIDTH REVERSE SOLIDUS}"})
_EQUALS = str.maketrans({"=": "\N{FULLWIDTH EQUALS SIGN}"})
_SPELLINGS = " / "


def line(text: str, limit: int = LIMIT) -> str:
    whole = prose(text).replace("\r\n", " ").translate(_BACKSLASH)
    return whole if len(whole) <= limit else f"{whole[: limit - 1]}…"


def label(text: str) -> str:
    """A description, which is cut to the limit in bytes: some readers count those."""
    whole = line(text).encode()
    return (
        whole.decode() if len(whole) <= LIMIT else whole[: LIMIT - 3].decode(errors="ignore") + "…"
    )


def prose(text: str) -> str:
    """For free text, whose only control characters may be those that end a line."""
    return "\r\n".join(re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", each) for each in text.splitlines())


def name_as_shown(person_name: str) -> str:
    """`Family^Given=姓^名` becomes `Family, Given / 姓, 名`."""
    spellings = (spelling.rstrip("^ ").replace("^", ", ") for spelling in person_name.split("="))
    return _SPELLINGS.join(spellings).strip(" /")


def person_name(name: str) -> str:
    """Undoes `name_as_shown`. A name with no comma stays whole: its order cannot be known."""
    return "=".join(map(_spelling, name.translate(_EQUALS).split(_SPELLINGS, 2)))


def _spelling(name: str) -> str:
    parts = [part.strip() for part in re.split("[,^]", name)]
    joined = line("^".join([*parts[:4], " ".join(parts[4:])]).rstrip("^"), LIMIT - 1)
    # A closing ^ shows that a single part is meant, and not the retired unstructured form.
    return joined if "^" in joined or not joined else f"{joined}^"
