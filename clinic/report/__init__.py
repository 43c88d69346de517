"""An exam's report: a page for each lesion in HTML and PDF, a row in CSV, and DICOM."""

from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from dermaflow.clinic.cases import Case

HTML, PDF, TABLE, DICOM = "report.html", "report.pdf", "lesions.csv", "dicom"


def write_report(session_path: Path, out_dir: Path, *, dicom: bool = False) -> list[Path]:
    """Returns the files written. If any of them exists already, none is written.

    No file mixes patients: of a session with several exams, each gets a folder in `out_dir`.
    """
    from dermaflow.clinic.cases import cases_in
    from dermaflow.clinic.outputs import new_files
    from dermaflow.protocols.session import Session

    with Session(session_path) as session:
        cases = cases_in(session)
        is_alone = len(cases) == 1
        names = [HTML, PDF, TABLE, *[DICOM] * dicom] if is_alone else [c.exam.id for c in cases]
        with new_files(out_dir, names) as staging:
            return [
                out_dir / path.relative_to(staging)
                for case in cases
                for path in _write(case, staging if is_alone else staging / case.exam.id, dicom)
            ]


def _write(case: "Case", folder: Path, dicom: bool) -> list[Path]:
    from dermaflow.clinic.report.content import compose
    from dermaflow.clinic.report.rendering import as_html, as_pdf
    from dermaflow.clinic.report.table import write_lesions

    folder.mkdir(exist_ok=True)
    document = compose(case)
    (folder / HTML).write_text(as_html(document), encoding="utf-8")
    (folder / PDF).write_bytes(as_pdf(document))
    write_lesions(folder / TABLE, case)
    written = [folder / name for name in (HTML, PDF, TABLE)]
    if dicom:
        from dermaflow.clinic.dicom.objects import objects_of

        (folder / DICOM).mkdir()
        for name, dataset in objects_of(case):
            written.append(folder / DICOM / f"{name}.dcm")
            dataset.save_as(written[-1], enforce_file_format=True)
    return written
