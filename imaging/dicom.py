"""Opens a DICOM file for its pixels."""

import logging
import warnings
from typing import Any, BinaryIO

import pydicom
from pydicom.filereader import read_dataset, read_preamble

from dermaflow.imaging.bounded import check_unpacked, inflate

MAX_UNPACKED_BYTES = 800_000_000


def hush_pydicom() -> None:
    """Its complaints quote values and the names of files, which may identify a patient."""
    warnings.filterwarnings("ignore", module="pydicom")
    logging.getLogger("pydicom").disabled = True


def read_dicom_file(file: BinaryIO, **options: Any) -> pydicom.Dataset:
    """As `pydicom.dcmread`, which would unpack a deflated file of any size."""
    hush_pydicom()
    read_preamble(file, force=False)
    meta = read_dataset(file, False, True, stop_when=lambda tag, *_: tag.group != 2)
    if meta.get("TransferSyntaxUID") == pydicom.uid.DeflatedExplicitVRLittleEndian:
        check_unpacked(inflate(file, headless=True), MAX_UNPACKED_BYTES)
    file.seek(0)
    return pydicom.dcmread(file, **options)
