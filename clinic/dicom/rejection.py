"""Takes back what an archive was sent under the wrong patient (IHE's Imaging Object Change)."""

from collections.abc import Sequence

from highdicom import ko
from pydicom import Dataset
from pydicom.sr.codedict import codes
from pydicom.uid import UID, ComprehensiveSRStorage

from dermaflow.clinic.dicom.outbox import Offer
from dermaflow.clinic.dicom.study import EQUIPMENT, Study

SERIES = 30000


def rejection_note(study: Study, wrong: Sequence[Offer]) -> Dataset:
    """`study` is the filing that was wrong. An archive that knows these notes hides its objects."""
    objects = [_stand_in(study, offer) for offer in wrong]
    note = ko.KeyObjectSelectionDocument(
        evidence=objects,
        content=ko.KeyObjectSelection(
            codes.DCM.RejectedForPatientSafetyReasons,
            objects,
            description="Filed under the wrong patient, or with wrong details. Do not use.",
        ),
        series_instance_uid=study.uid("series", SERIES),
        series_number=SERIES,
        series_description=study.described("Rejected: wrong patient details"),
        sop_instance_uid=study.uid("rejection"),
        instance_number=1,
        **EQUIPMENT,
    )
    return study.finish(note, study.case.exam.changes[-1].time_ns)


def _stand_in(study: Study, offer: Offer) -> Dataset:
    """As much of an object as highdicom needs to refer to it. It tells an image by its size."""
    dataset = study.new_object(UID(offer.sop_class), "OT", SERIES)
    dataset.SeriesInstanceUID, dataset.SOPInstanceUID = offer.series, offer.instance
    if offer.sop_class != ComprehensiveSRStorage:
        dataset.Rows = dataset.Columns = 1
    return dataset
