"""What the fork server does once, so that no node has to."""

import gc

import dermaflow.runtime.process  # noqa: F401
from dermaflow.protocols import Message
from dermaflow.protocols.messages import Event
from dermaflow.protocols.parcels import Header

for model in (Event, Header, *Message.kinds.values()):
    model.model_rebuild()
# A node's collector would otherwise write to these objects, and so copy the pages they lie in.
gc.freeze()
