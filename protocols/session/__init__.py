"""Recordings: plain HDF5, in a layout that stays whole wherever its writer is killed."""

from dermaflow.protocols.session.layout import SessionError
from dermaflow.protocols.session.reader import Session
from dermaflow.protocols.session.writer import SessionWriter

__all__ = ["Session", "SessionError", "SessionWriter"]
