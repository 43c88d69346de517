"""`dermaflow enhance`: SAVE on files."""

import os
import re
import shutil
from collections import Counter
from pathlib import Path
from typing import Annotated

import typer

from dermaflow.cli.save_options import Basis, CalibrationFile, Mode, Overwrite

TEXT_SUFFIXES = {
    ".csv",
    ".tsv",
    ".txt",
    ".json",
    ".jsonl",
    ".yaml",
    ".yml",
    ".xml",
    ".names",
    ".md",
}
LABEL_SUFFIXES = TEXT_SUFFIXES | {".xlsx", ".xls", ".ods", ".parquet"}


def enhance(
    source: Annotated[
        Path, typer.Argument(metavar="IN", help="A picture, a video, a folder or a data set.")
    ],
    target: Annotated[
        Path, typer.Argument(metavar="OUT", help="A file, whose suffix is its format, or a folder.")
    ],
    mode: Mode = "save",
    calibration: CalibrationFile = None,
    basis: Basis = None,
    overwrite: Overwrite = False,
) -> None:
    """Render pictures and videos in narrow bands, by SAVE.

    A folder is copied with its layout and names. Its masks and label files (CSV, YOLO, COCO) go
    along, so a data set comes out ready for training.

    Example: dermaflow enhance mole.jpg mole-save.png

    Example: dermaflow enhance pictures vessels --mode haemoglobin
    """
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    from dermaflow.imaging.files import find_files
    from dermaflow.imaging.save import Enhancer
    from dermaflow.imaging.save.convert import convert
    from dermaflow.imaging.save.writing import require_free, whole_file

    enhancer = Enhancer(mode, calibration, basis)
    files = find_files([source])
    rendered, copied = _plan(files, source, target)
    for original, output in (rendered | copied).items():
        require_free(output, overwrite, original, calibration)

    console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)
    columns = *Progress.get_default_columns(), MofNCompleteColumn()
    failures = 0
    with Progress(
        *columns, console=console, transient=True, disable=not console.is_terminal
    ) as bar:
        for original, output in bar.track(rendered.items(), description="Enhancing"):
            try:
                convert(enhancer, original, output)
            except (OSError, ValueError) as error:
                if not source.is_dir():
                    raise
                failures += 1
                console.print(f"In {original.parent}: {error}")
    for original, output in copied.items():
        with whole_file(output) as partial:
            if original.suffix.lower() in TEXT_SUFFIXES:
                partial.write_bytes(_repointed(original.read_bytes(), source, target))
            else:
                shutil.copyfile(original, partial)

    typer.echo(f"Rendering {enhancer.rendering}; {enhancer.camera}.")
    if not source.is_dir():
        typer.echo(f"Wrote {rendered[source]}")
        return
    labels = f", and copied {len(copied)} masks and label files" if copied else ""
    typer.echo(
        f"Enhanced {len(rendered) - failures} of {len(rendered)} files into {target}{labels}."
    )
    if others := [file for file in files if file not in rendered and file not in copied]:
        typer.echo(f"Passed over {len(others)} other files, such as {others[0]}.")
    if failures:
        raise typer.Exit(1)


def _repointed(labels: bytes, source: Path, target: Path) -> bytes:
    """A label file that kept the old folder's full path would train on the old pictures."""
    spellings = {source.resolve().as_posix(), source.absolute().as_posix()}
    old = b"|".join(re.escape(os.fsencode(spelling)) for spelling in sorted(spellings))
    new = os.fsencode(target.resolve().as_posix())
    return re.sub(rb"(?<![\w./-])(?:%b)(?=[/\"',;\t\r\n<]| +#| *\Z)" % old, lambda _: new, labels)


def _plan(
    files: list[Path], source: Path, target: Path
) -> tuple[dict[Path, Path], dict[Path, Path]]:
    """Where each file goes: those to render, and those to copy."""
    from dermaflow.imaging.files import PICTURE_SUFFIXES
    from dermaflow.imaging.save.convert import is_video, target_name
    from dermaflow.training.datasets.matching import pictures_and_masks

    if not source.is_dir():
        in_folder = target.is_dir() or not target.suffix
        return {source: target / target_name(source) if in_folder else target}, {}
    real_source, real_target = (Path(os.path.realpath(path)) for path in (source, target))
    if real_target.is_relative_to(real_source) or real_source.is_relative_to(real_target):
        raise ValueError(f"neither of {source} and {target} may lie inside the other")
    if target.is_file():
        raise ValueError(f"{target} is a file, but a folder is enhanced into a folder")

    pictures, _ = pictures_and_masks(files, source)
    rendered = {
        file: target / file.parent.relative_to(source) / target_name(file)
        for file in [*pictures, *filter(is_video, files)]
    }
    if not rendered:
        raise ValueError(f"{source} holds no pictures or videos")
    copied = {
        file: target / file.relative_to(source)
        for file in files
        if file not in rendered and file.suffix.lower() in LABEL_SUFFIXES | PICTURE_SUFFIXES
    }
    # IMG_1.heic and IMG_1.png, say: the one that changes its format keeps both suffixes.
    uses = Counter([*rendered.values(), *copied.values()])
    for file, output in rendered.items():
        if uses[output] > 1 and file.name != output.name:
            rendered[file] = output.with_name(file.name + output.suffix)
    return rendered, copied
