from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option, echo


def export(
    file: Annotated[
        Path, Argument(help="A session's first file, an exam's folder, or the folder of all exams.")
    ],
    out: Annotated[
        Path, Option("--out", "-o", metavar="DIR", file_okay=False, help="The folder to write to.")
    ],
    kind: Annotated[
        Literal["pictures", "video", "training"],
        Option("--as", help="PNG files, MP4 files, or a data set for `dermaflow train`."),
    ] = "pictures",
    deidentify: Annotated[
        bool,
        Option("--deidentify", help="Random ids, and no name, date, body site or note."),
    ] = False,
    modality: Annotated[
        Literal["dermoscopy", "ultrasound"] | None,
        Option(show_default="both; dermoscopy for training", help="Take this modality alone."),
    ] = None,
    all_frames: Annotated[
        bool, Option("--all-frames", help="Pictures of an exam's continuous recording too.")
    ] = False,
    with_simulated: Annotated[
        bool, Option("--with-simulated", help="Let simulated captures into a training set.")
    ] = False,
) -> None:
    """Write a session, or all exams, as pictures, video or a training set.

    Pictures are an exam's captures, or every frame of a recording that has none. A training set
    takes the captures of lesions whose histology has been entered, grouped by patient and lesion.
    A table lists the files. Nothing is overwritten.

    \b
    dermaflow session export exam.h5 --out pictures
    dermaflow session export exam.h5 --as video --out film
    dermaflow session export recordings/exams --as training --deidentify --out data
    """
    from dermaflow.clinic.export.exporting import Request, export_sessions

    request = Request(kind, deidentify, modality, all_frames, with_simulated)
    outcome = export_sessions(file, out, request)
    for reason, count in outcome.left_out.items():
        echo(f"Left out {count} {reason}.")
    echo(f"{outcome.folder}: {outcome.files} file(s), listed in {outcome.table}")
    if deidentify:
        echo("Pixels are unchanged: look for faces, tattoos and burnt-in text before sharing.")
