from pathlib import Path
from typing import Annotated

from typer import Argument, Option, echo


def report(
    session: Annotated[
        Path, Argument(metavar="SESSION", help="An exam's folder or exam.h5, or any recording.")
    ],
    out: Annotated[
        Path, Option("--out", "-o", metavar="DIR", file_okay=False, help="The folder to write to.")
    ],
    dicom: Annotated[
        bool, Option("--dicom", help="Also write the images, outlines and findings as DICOM.")
    ] = False,
) -> None:
    """Write an exam's report: report.html, report.pdf and lesions.csv.

    It shows what was recorded, with a page for each lesion. Of a recording that holds no exam, it
    shows the most suspicious picture and the thickest scan. Nothing is overwritten.

    \b
    dermaflow report recordings/exams/20270102-093000-3fa9c1 --out report --dicom
    """
    from dermaflow.clinic.report import write_report
    from dermaflow.clinic.store import session_at

    for path in write_report(session_at(session), out, dicom=dicom):
        echo(path)
