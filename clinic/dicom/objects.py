"""Every DICOM object of an exam."""

from collections.abc import Iterator

from pydicom import Dataset

from dermaflow.clinic.cases import Case
from dermaflow.clinic.dicom.images import dermoscopic_image, ultrasound_image
from dermaflow.clinic.dicom.measurements import Shot, measurement_report
from dermaflow.clinic.dicom.segmentation import segmentation
from dermaflow.clinic.dicom.study import Study
from dermaflow.protocols import Frame


def objects_of(case: Case) -> Iterator[tuple[str, Dataset]]:
    """Each with a name for its file, after all that it refers to. With no capture there is none."""
    study, shots = Study.of(case), []
    for site in case.exam.lesions:
        for capture, evidence in case.evidence(site):
            if isinstance(evidence.taken, Frame):
                image = dermoscopic_image(study, site, capture, evidence.taken)
            else:
                image = ultrasound_image(study, site, capture, evidence.taken)
            stem = f"lesion{site.number:02d}-capture{capture.number:03d}"
            yield f"{stem}-{capture.modality}", image
            outline = evidence.finding and segmentation(study, site, image, evidence.finding)
            if outline:
                yield f"{stem}-segmentation", outline
            shots.append(Shot(site.number, _header(image), _header(outline) if outline else None))
    if shots:
        yield "measurements", measurement_report(study, shots)


def _header(dataset: Dataset) -> Dataset:
    """So that an exam of many captures is never in memory all at once."""
    return Dataset({each.tag: each for each in dataset if each.keyword != "PixelData"})
