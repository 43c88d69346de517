"""Runs a command, and writes down where it sent packets that were not for this computer.

Every address must be routed to the loopback interface, as test_privacy.py arranges.
"""

import ipaddress
import json
import socket
import subprocess
import sys
from pathlib import Path

IPV4, IPV6, EVERY_PROTOCOL = 0x0800, 0x86DD, 3
TCP, UDP, DNS = 6, 17, 53


def destination(packet, kind):
    if kind == IPV4:
        address, protocol, rest = packet[16:20], packet[9], packet[4 * (packet[0] & 15) :]
    else:
        address, protocol, rest = packet[24:40], packet[6], packet[40:]
    port = int.from_bytes(rest[2:4]) if protocol in (TCP, UDP) else None
    return ipaddress.ip_address(address), port


def main(notes, *command):
    outside = set()
    with socket.socket(socket.AF_PACKET, socket.SOCK_DGRAM, socket.htons(EVERY_PROTOCOL)) as wire:
        wire.settimeout(0.2)
        process = subprocess.Popen(command)
        while True:
            ended = process.poll() is not None
            try:
                packet, (_, kind, *_) = wire.recvfrom(100)
            except TimeoutError:
                if ended:
                    break
                continue
            if kind in (IPV4, IPV6):
                address, port = destination(packet, kind)
                if port == DNS or not address.is_loopback:
                    outside.add(f"{address} {port}")
    Path(notes).write_text(json.dumps(sorted(outside)))
    return process.returncode


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
