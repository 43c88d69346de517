"""iceoryx2, as the limit: bare bytes, and an event to wake the readers, who do not spin."""

import ctypes
from multiprocessing import get_context

import iceoryx2 as iox
import numpy as np
from trial import Log, Trial, fill


def open_services(trial):
    iox.set_log_level(iox.LogLevel.Error)
    node = iox.NodeBuilder.new().create(iox.ServiceType.Ipc)
    name = iox.ServiceName.new(trial.folder.name)
    blobs = node.service_builder(name).publish_subscribe(iox.Slice[ctypes.c_uint8])
    blobs = blobs.max_subscribers(trial.readers).enable_safe_overflow(False)
    blobs = blobs.subscriber_max_buffer_size(256 if trial.is_small else 4)
    return blobs.open_or_create(), node.service_builder(name).event().open_or_create()


def read(ready):
    blobs, bells = open_services(Trial())
    subscriber, listener = blobs.subscriber_builder().create(), bells.listener_builder().create()
    log, more = Log(), True
    ready.wait()
    while more:
        listener.blocking_wait()
        while more and (sample := subscriber.receive()):
            more = log.add(sample.payload().as_memory_view())
            sample.delete()


if __name__ == "__main__":
    trial, spawn = Trial(), get_context("spawn")
    blobs, bells = open_services(trial)
    publisher = blobs.publisher_builder().initial_max_slice_len(trial.largest).create()
    notifier, ready = bells.notifier_builder().create(), spawn.Barrier(trial.readers + 1)
    readers = [spawn.Process(target=read, args=(ready,)) for _ in range(trial.readers)]
    for reader in readers:
        reader.start()
    ready.wait()
    for payload, phase in trial.schedule():
        sample = publisher.loan_slice_uninit(payload.size)
        slot = np.frombuffer(sample.payload().as_memory_view(), np.uint8)
        (fill if phase.way == "borrowed" else np.copyto)(slot, payload)
        sample.assume_init().send()
        notifier.notify()
    for reader in readers:
        reader.join()
