"""Typed messages, and how they travel between processes and into session files."""

from dermaflow.protocols.dermoscopy import (
    Detection,
    EnhancedFrame,
    Frame,
    GaborDetection,
    Lesion,
    Quality,
    SetMode,
)
from dermaflow.protocols.exams import Exam, ExamState, Verdict
from dermaflow.protocols.messages import Command, Failure, Finding, Message, Origin, Record
from dermaflow.protocols.ultrasound import BMode, Scan, Sonogram

__all__ = [
    "BMode",
    "Command",
    "Detection",
    "EnhancedFrame",
    "Exam",
    "ExamState",
    "Failure",
    "Finding",
    "Frame",
    "GaborDetection",
    "Lesion",
    "Message",
    "Origin",
    "Quality",
    "Record",
    "Scan",
    "SetMode",
    "Sonogram",
    "Verdict",
]
