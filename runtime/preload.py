"""What the fork server does once, so that no node has to."""

import gc

import dermaflow.runtime.process  # noqa: F401
from dermaflow.protocols import Message, Record
from dermaflow.protocols.messages import Event
from dermaflow.protocols.parcels import HEADER

MODELS: list[type[Record]] = [Event, *Message.kinds.values()]
for model in MODELS:
    model.model_rebuild()
HEADER.rebuild()
# A node's collector would otherwise write to these objects, and so copy the pages they lie in.
gc.freeze()
