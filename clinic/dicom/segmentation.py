"""The recorded outlines of one capture, as a DICOM Segmentation."""

import cv2
import numpy as np
from highdicom import AlgorithmIdentificationSequence
from highdicom.seg import Segmentation, SegmentDescription
from numpy.typing import NDArray
from pydicom import Dataset
from pydicom.sr.codedict import codes

from dermaflow.clinic.dicom import text
from dermaflow.clinic.dicom.images import tracking
from dermaflow.clinic.dicom.study import EQUIPMENT, Study
from dermaflow.protocols import Detection, Finding, Sonogram
from dermaflow.protocols.exams import Site

SERIES = 10000
"""Plus the number of the capture, which is that of the image's series."""


def segmentation(study: Study, site: Site, image: Dataset, finding: Finding) -> Dataset | None:
    """Segment 1 is the lesion. Any other is another that the picture happens to show."""
    masks = [mask for mask in _masks(finding, image.Columns, image.Rows) if mask.any()]
    if not masks:
        return None
    family = (
        codes.DCM.ArtificialIntelligence if finding.model else codes.DCM.MorphologicalOperations
    )
    algorithm = AlgorithmIdentificationSequence(
        text.line(finding.model or "dermaflow"), family, study.case.session.manifest.program_version
    )
    name, uid = tracking(study, site)
    segments = [
        SegmentDescription(
            segment_number=number,
            segment_label=name if number == 1 else f"Another lesion in view, {number - 1}",
            segmented_property_category=codes.SCT.MorphologicallyAbnormalStructure,
            segmented_property_type=codes.SCT.Lesion,
            algorithm_type="AUTOMATIC",
            algorithm_identification=algorithm,
            tracking_id=name if number == 1 else None,
            tracking_uid=uid if number == 1 else None,
        )
        for number in range(1, len(masks) + 1)
    ]
    capture = int(image.SeriesNumber)
    outlines = Segmentation(
        source_images=[image],
        pixel_array=np.stack(masks, axis=-1)[None],
        segmentation_type="BINARY",
        segment_descriptions=segments,
        series_instance_uid=study.uid("outlines", capture),
        series_number=SERIES + capture,
        series_description=study.described(f"{name}: outline in capture {capture}"),
        sop_instance_uid=study.uid("outline", capture),
        instance_number=1,
        content_label="LESION",
        **EQUIPMENT,
    )
    # A pixel size here would call for a slice thickness. The image has the scale.
    outlines.SharedFunctionalGroupsSequence[0].pop("PixelMeasuresSequence", None)
    outlines.PatientOrientation = ""
    outlines.LossyImageCompression = image.get("LossyImageCompression") or "00"
    for item in [*outlines.DimensionOrganizationSequence, *outlines.DimensionIndexSequence]:
        item.DimensionOrganizationUID = study.uid("dimensions", capture)
    return study.finish(outlines, finding.origin.time_ns)


def _masks(finding: Finding, width: int, height: int) -> list[NDArray[np.uint8]]:
    if isinstance(finding, Sonogram) and finding.outlines is not None:
        inside = (finding.outlines > 0).astype(np.float32)
        return [(cv2.resize(inside, (width, height)) >= 0.5).astype(np.uint8)]
    masks = []
    for lesion in finding.detections if isinstance(finding, Detection) else ():
        if lesion.outline:
            masks.append(np.zeros((height, width), np.uint8))
            cv2.fillPoly(masks[-1], [np.array(lesion.outline, np.int32)], 1)
    return masks
