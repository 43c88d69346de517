"""Bare bytes over ipc, with no header, types or shared memory. ZeroMQ's own limit holds it back."""

from multiprocessing import Process

import zmq
from trial import Log, Trial


def socket_for(trial, kind):
    socket = zmq.Context.instance().socket(kind)
    socket.hwm = 1000 if trial.is_small else 4
    return socket


def read(trial, number):
    socket, log = socket_for(trial, zmq.PULL), Log()
    socket.connect(f"ipc://{trial.folder}/{number}")
    while log.add(socket.recv(copy=trial.is_small)):
        pass


if __name__ == "__main__":
    trial = Trial()
    readers = [Process(target=read, args=(trial, number)) for number in range(trial.readers)]
    for reader in readers:
        reader.start()
    sockets = [socket_for(trial, zmq.PUSH) for _ in readers]
    for number, socket in enumerate(sockets):
        socket.bind(f"ipc://{trial.folder}/{number}")
    for payload, _ in trial.schedule():
        data = payload.tobytes()  # The schedule writes the next stamp into `payload`.
        for socket in sockets:
            socket.send(data, copy=False)
    for reader in readers:
        reader.join()
