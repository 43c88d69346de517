"""A capture as a Dermoscopic Photography Image or an Ultrasound Image."""

import numpy as np
from highdicom.sr import CodedConcept
from numpy.typing import NDArray
from pydicom import Dataset
from pydicom.sr.codedict import codes
from pydicom.uid import UID, DermoscopicPhotographyImageStorage, UltrasoundImageStorage
from pydicom.valuerep import format_number_as_ds

from dermaflow.clinic.dicom import text
from dermaflow.clinic.dicom.study import Study
from dermaflow.clinic.views import bmode_of, in_proportion
from dermaflow.clinic.words import SIMULATED
from dermaflow.protocols import Frame, Scan
from dermaflow.protocols.exams import Capture, Site

PLANAR, TISSUE, CENTIMETRES = 1, 1, 3


def dermoscopic_image(study: Study, site: Site, capture: Capture, frame: Frame) -> Dataset:
    image = _image(study, site, capture, DermoscopicPhotographyImageStorage, "DMS", frame.pixels)
    image.ImageType = ["ORIGINAL", "PRIMARY"]
    image.AcquisitionContextSequence = []
    image.FrameOfReferenceUID = study.uid("frame of reference", capture.number)
    image.PositionReferenceIndicator = ""
    # Empty is "unknown": a camera may well have compressed what it then handed over as pixels.
    image.LossyImageCompression = "" if frame.encoded is None else "01"
    image.RecognizableVisualFeatures = "NO"
    # No video interface reports these, and the standard wants them present even so.
    image.LightSourcePolarization = image.ContactMethod = ""
    image.EmitterColorTemperature = image.OpticalMagnificationFactor = None
    image.TrackingID, image.TrackingUID = tracking(study, site)
    if frame.mm_per_pixel:
        image.PixelSpacing = [format_number_as_ds(frame.mm_per_pixel)] * 2
    return image


def ultrasound_image(study: Study, site: Site, capture: Capture, scan: Scan) -> Dataset:
    pixels, spacing_mm = in_proportion(bmode_of(study.case.session, scan))
    image = _image(study, site, capture, UltrasoundImageStorage, "US", pixels)
    image.ImageType = ["DERIVED", "PRIMARY", "SMALL PARTS", "0001"]
    if spacing_mm:
        region = Dataset()
        region.RegionSpatialFormat, region.RegionDataType, region.RegionFlags = PLANAR, TISSUE, 0
        region.RegionLocationMinX0 = region.RegionLocationMinY0 = 0
        region.RegionLocationMaxX1, region.RegionLocationMaxY1 = image.Columns - 1, image.Rows - 1
        region.PhysicalUnitsXDirection = region.PhysicalUnitsYDirection = CENTIMETRES
        region.PhysicalDeltaY, region.PhysicalDeltaX = (mm / 10 for mm in spacing_mm)
        if megahertz := scan.acquisition.frequency_mhz:
            region.TransducerFrequency = round(megahertz * 1000)
        image.SequenceOfUltrasoundRegions = [region]
    return image


def tracking(study: Study, site: Site) -> tuple[str, UID]:
    """What ties a lesion's images, outlines and measurements together."""
    return f"Lesion {site.number}", study.uid("lesion", site.number)


def _image(
    study: Study,
    site: Site,
    capture: Capture,
    sop_class: UID,
    modality: str,
    pixels: NDArray[np.uint8],
) -> Dataset:
    # A series has one frame of reference, and the lens moves between captures.
    image = study.new_object(sop_class, modality, series=capture.number)
    where = f"Lesion {site.number}: {site.body_site}"
    image.SeriesDescription = study.described(where)
    image.ImageComments = text.prose(f"{SIMULATED}\n{where}" if capture.origin.simulated else where)
    image.OperatorsName = text.person_name(study.case.exam.operator)
    image.AnatomicRegionSequence = [CodedConcept.from_code(codes.SCT.Skin)]
    image.PatientOrientation = image.Laterality = ""  # The body site is free text.
    colours = "RGB" if pixels.ndim == 3 else "MONOCHROME2"
    image.set_pixel_data(np.ascontiguousarray(pixels), colours, 8, generate_instance_uid=False)
    return study.finish(image, capture.origin.time_ns)
