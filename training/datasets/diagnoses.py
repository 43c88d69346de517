"""The names that data sets give to diagnoses, and the classes that they stand for."""

import re

from dermaflow.imaging.names import fold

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
_NO_DIAGNOSIS = re.compile(r"|unk|unknown|unlabell?ed|n/?a|nan|none|null|\?")


def known_class(name: str) -> str | None:
    """The class that `name` stands for, if it is a name that we know."""
    words = _words(name)
    return next((key for key, pattern in _PATTERNS.items() if re.fullmatch(pattern, words)), None)


def any_class(name: str) -> str | None:
    """As `known_class`, but any other name is a class of its own. None where it says "unknown"."""
    words = _words(name)
    return None if _NO_DIAGNOSIS.fullmatch(words) else known_class(name) or words.upper()


def _words(name: str) -> str:
    typed = fold(name).replace("\N{RIGHT SINGLE QUOTATION MARK}", "'")
    return re.sub(r"[\s_,\N{HYPHEN}\N{EN DASH}-]+", " ", typed).strip(" .")
