"""Recordings: plain HDF5, in a layout that stays whole wherever its writer is killed."""

from dermaflow.protocols.session.layout import DamageError, SessionError
from dermaflow.protocols.session.reader import Session
from dermaflow.protocols.session.writer import SessionWriter

__all__ = ["DamageError", "Session", "SessionError", "SessionWriter"]
