"""Exams, the verdict on each lesion, and the reports and DICOM objects made of them."""

from dermaflow.clinic.encoding import read_session

__all__ = ["read_session"]
