"""Lays a document out. Users' text reaches a template as data, and never as markup."""

import base64
import json
import shutil
import tempfile
from dataclasses import asdict
from importlib.resources import files
from pathlib import Path

import jinja2
import typst

from dermaflow.clinic.report.content import Document

_TEMPLATES = Path(__file__).with_name("templates")


def as_html(document: Document) -> str:
    """One file, which loads nothing and runs nothing."""
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_TEMPLATES),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["base64"] = lambda data: base64.b64encode(data).decode()
    return environment.get_template("report.html").render(report=document)


def as_pdf(document: Document) -> bytes:
    """Typst shapes any script, and takes from the system's fonts what the two here lack."""
    fonts = [files("matplotlib") / "mpl-data/fonts/ttf", files("noto_cjk_sans_jp_regular")]
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)

        def as_file(jpeg: bytes) -> str:
            path = folder / f"{id(jpeg)}.jpg"
            path.write_bytes(jpeg)
            return path.name

        return typst.compile(
            Path(shutil.copy(_TEMPLATES / "report.typ", folder)),
            root=folder,
            font_paths=typst.Fonts(font_paths=[str(path) for path in fonts]),
            sys_inputs={"report": json.dumps(asdict(document), default=as_file)},
        )
