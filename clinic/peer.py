"""A DICOM server, and how to reach it."""

import logging
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING, Annotated

from pydantic import ConfigDict, Field, StringConstraints

from dermaflow.protocols.explained import Explained

if TYPE_CHECKING:
    from pynetdicom.association import Association

ACCEPTED = 0x00

AeTitle = Annotated[
    str, StringConstraints(strip_whitespace=True, max_length=16, pattern=r"^[ -\[\]-~]+$")
]


class Peer(Explained):
    model_config = ConfigDict(frozen=True, extra="forbid", coerce_numbers_to_str=True)

    host: str = Field(min_length=1)
    """The server's name or address."""
    port: int = Field(104, ge=1, le=65535)
    """The server's DICOM port."""
    called_ae: AeTitle = "ANY-SCP"
    """The server's AE title."""
    calling_ae: AeTitle = "DERMAFLOW"
    """The AE title by which the server knows this station."""

    def __str__(self) -> str:
        return f"{self.called_ae} at {self.host}:{self.port}"

    @contextmanager
    def association(self, sop_classes: Iterable[str], timeout_s: float) -> Iterator["Association"]:
        """Raises ConnectionError, with the cause, unless the server takes one of the classes."""
        from pydicom.uid import ExplicitVRLittleEndian, ImplicitVRLittleEndian
        from pynetdicom.ae import ApplicationEntity
        from pynetdicom.events import EVT_ACSE_SENT, Event

        from dermaflow.imaging.dicom import hush_pydicom

        hush_pydicom()
        # It logs whole data sets, patients included.
        logging.getLogger("pynetdicom").propagate = False
        station = ApplicationEntity(self.calling_ae)
        station.connection_timeout = station.acse_timeout = timeout_s
        station.dimse_timeout = station.network_timeout = timeout_s
        for sop_class in sop_classes:
            station.add_requested_context(
                sop_class, [ExplicitVRLittleEndian, ImplicitVRLittleEndian]
            )
        with ExitStack() as sockets:

            def keep(event: Event) -> None:
                """pynetdicom does not close the socket of a connection that fails."""
                if (transport := event.assoc.dul.socket) and transport.socket:
                    sockets.callback(transport.socket.close)

            try:
                link = station.associate(
                    self.host,
                    self.port,
                    ae_title=self.called_ae,
                    evt_handlers=[(EVT_ACSE_SENT, keep)],
                )
            except (OSError, UnicodeError) as error:
                raise ConnectionError(f"{self} cannot be reached: {error}") from error
            if not link.is_established:
                raise ConnectionError(f"{self} {self._why_not(link)}")
            try:
                yield link
            except BaseException:
                link.abort()
                raise
            link.release()

    def _why_not(self, link: "Association") -> str:
        from pynetdicom.pdu_primitives import A_ASSOCIATE

        # pynetdicom mistakes a very prompt refusal for a failure to connect, and leaves it unread.
        answer = link.acceptor.primitive or link.dul.peek_next_pdu()
        if isinstance(answer, A_ASSOCIATE) and answer.result != ACCEPTED:
            return f"refused {self.calling_ae}: {answer.reason_str.lower()}"
        return "does not offer this service" if link.rejected_contexts else "does not answer"
