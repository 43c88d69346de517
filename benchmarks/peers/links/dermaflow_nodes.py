"""The sender and reader of `with_dermaflow.py`."""

from trial import Log, Trial, fill

from dermaflow.protocols import Message
from dermaflow.protocols.arrays import Bytes
from dermaflow.runtime import Input, Node, Output, Source


class Blob(Message):
    payload: Bytes


class Sender(Source):
    live_only = False
    out = Output(Blob)

    def acquire(self):
        for payload, phase in Trial().schedule(self.sleep, paced=[self.host.run.live]):
            if borrowed := phase.way == "borrowed":
                fill(slot := self.out.borrow(payload.shape), payload)
            self.out.send(Blob(origin=self.origin(), payload=slot if borrowed else payload))


class Reader(Node):
    blobs = Input(Blob, delivery="buffered")

    def start(self):
        self.arrivals = Log()

    def on_blobs(self, blob):
        self.arrivals.add(blob.payload)
