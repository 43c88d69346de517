"""Exams, the verdict on each lesion, and the reports and DICOM objects made of them."""
