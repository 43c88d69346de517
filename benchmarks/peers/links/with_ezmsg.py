"""ezmsg's own publisher and subscriber, without its slower `Unit` layer. It cannot lend memory."""

import asyncio
import logging
from multiprocessing import get_context

from ezmsg.core.graphcontext import GraphContext
from trial import Log, Trial


async def take(address, ready):
    async with GraphContext(address) as graph:
        subscriber, log, more = await graph.subscriber("blobs"), Log(), True
        ready.wait()
        while more:
            async with subscriber.recv_zero_copy() as payload:
                more = log.add(payload)
                del payload


def read(address, ready):
    asyncio.run(take(address, ready))


async def send(trial):
    logging.getLogger("ezmsg").setLevel(logging.ERROR)  # It warns of back-pressure.
    spawn = get_context("spawn")
    ready = spawn.Barrier(trial.readers + 1)
    async with GraphContext() as graph:
        # Its default of 32 buffers falls out of the cache at these sizes, and is slower.
        buffers = 32 if trial.is_small else 8
        publisher = await graph.publisher(
            "blobs", num_buffers=buffers, buf_size=trial.largest + 4096
        )
        arguments = graph.graph_address, ready
        readers = [spawn.Process(target=read, args=arguments) for _ in range(trial.readers)]
        for reader in readers:
            reader.start()
        await asyncio.to_thread(ready.wait)
        for payload, phase in trial.schedule(sleep=lambda seconds: None):
            await publisher.broadcast(payload)
            if phase.paced:
                await asyncio.sleep(phase.pause_s)
        for reader in readers:
            await asyncio.to_thread(reader.join)


if __name__ == "__main__":
    asyncio.run(send(Trial()))
