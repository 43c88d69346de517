"""The names that data sets give to diagnoses, and the classes that they stand for."""

import re
from functools import lru_cache

from dermaflow.imaging.names import fold
from dermaflow.models.card import BENIGN, CANCERS, MALIGNANT

_PATTERNS = {
    "AK": r"ak|akiec|(solar or )?actinic keratos[ie]s.*|solar keratos[ie]s",
    "BCC": r"bcc|basal cell carcinoma.*",
    "SK": r"sk|bkl|(pigmented )?benign keratos[ie]s.*|seborrho?eic keratos[ie]s|solar lentigo"
    r"|lentigo nos|lichenoid keratosis|lichen planus like keratosis|lplk",
    "MEL": r"mel|(malignant )?melanomas?( (nos|in situ|invasive|metastasis))?"
    r"|lentigo maligna( melanoma)?",
    "NV": r"nv|((melanocytic|common|atypical|dysplastic) )?na?ev(us|i)",
    "SCC": r"scc|sccka|squamous cell carcinoma.*|bowen'?s disease|keratoacanthoma",
    "DF": r"df|dermatofibromas?",
    "VASC": r"vasc|vascular( lesions?)?|(ha?em)?angioma|angiokeratoma|pyogenic granuloma"
    r"|benign soft tissue proliferations vascular",
    "BENIGN": r"benign",
    "MALIGNANT": r"malignant",
}
# Only a cancer's subtypes may be ignored: a `malignant blue nevus` is no nevus.
_SUBTYPE = re.compile(
    r"\b(nodular|micronodular|superficial|spreading|acral|lentiginous|amelanotic|desmoplastic"
    r"|na?evoid|spitzoid|mucosal|cutaneous|pigmented|invasive|in situ|infiltrat(ive|ing)|metastatic"
    r"|morpho?e(ic|aform)|sclerosing|ulcerated|hypertrophic|recurrent|primary|malignant|nos"
    r"|(well|moderately|poorly) differentiated|(sub)?type)\b"
)
VERDICTS = {"BENIGN": BENIGN, "MALIGNANT": MALIGNANT}
_NO_DIAGNOSIS = re.compile(r"|unk|unknown|unlabell?ed|n/?a|nan|none|null|\?")


@lru_cache(maxsize=1024)
def known_class(name: str) -> str | None:
    """The class that `name` stands for, if it is a name that we know."""
    words = re.sub(r"^\d+[ .)]+", "", _words(name))  # As in 0_melanoma.
    if both := re.fullmatch(r"([^()]+) ?\(([^()]+)\)", words):
        if (first := known_class(both[1])) and first == known_class(both[2]):
            return first
        words = _words(f"{both[1]} {both[2]}")
    general = _matching(_words(_SUBTYPE.sub("", words)))
    return _matching(words) or (general if general in CANCERS else None)


def any_class(name: str) -> str | None:
    """As `known_class`, but any other name is a class of its own. None where it says "unknown"."""
    words = _words(name)
    return None if _NO_DIAGNOSIS.fullmatch(words) else known_class(name) or words.upper()


def closer(one: str, other: str) -> str | None:
    """The more exact of two labels for one lesion, or None if they contradict each other."""
    for vague, exact in ((one, other), (other, one)):
        if vague in ("", exact) or exact in VERDICTS.get(vague, ()):
            return exact
    return None


def gravity(label: str) -> tuple[int, str]:
    """Sorts the gravest first. A class that we do not know may be a cancer."""
    if label in MALIGNANT:
        return MALIGNANT.index(label) - len(MALIGNANT), label
    return 2 if not label else 1 if label in BENIGN else 0, label


def _matching(words: str) -> str | None:
    return next((key for key, pattern in _PATTERNS.items() if re.fullmatch(pattern, words)), None)


def _words(name: str) -> str:
    typed = fold(name).replace("\N{RIGHT SINGLE QUOTATION MARK}", "'")
    return re.sub(r"[\s_,\N{HYPHEN}\N{EN DASH}-]+", " ", typed).strip(" .")
