"""A damaged file is read, or refused in words. It never crashes, hangs or exhausts its reader."""

import random
import re
import struct
from collections import Counter
from pathlib import Path

import pytest

SPECIMENS = [
    *("scan/ultrasonix.rf", "scan/plain.mha", "scan/packed.mha", "scan/apart.mhd"),
    *("scan/clarius_rf.raw", "scan/clarius_rf.yml", "scan/clarius_rf.raw.lzo", "scan/clarius.tar"),
    *("scan/array.npy", "scan/array.npz", "scan/array.mat", "scan/packed.mat", "scan/array.h5"),
    *("scan/clip.dcm", "raw/headless.bin", "message/image.igtl", "picture/clip.avi"),
    *(f"picture/photo.{suffix}" for suffix in ("jpg", "png", "tif", "bmp", "webp", "heic", "dcm")),
    *("levels/patches.csv", "lamp/lamp.csv", "reflectances/chart.csv", "graph/room.yaml"),
    *("calibration/camera.json", "rendering/bands.json", "card/card.json"),
    *("data set.labels/labels.csv", "data set.one-hot/truth.csv", "data set.coco/coco.json"),
    *("data set.yolo/data.yaml", "data set.yolo/a.txt"),
]
READ_WITH = {"scan/clarius_rf.yml": "clarius_rf.raw"}
INTEGERS = [0, 1, 2, 15, 16, 255, 2**15, 2**16 - 1, 2**24, 2**31 - 1, 2**31, 2**32 - 1]
WORDS = [
    *(b"", b"0", b"-1", b"0.0", b"1e-300", b"1e300", b"1e999", b"9" * 20, b"9" * 5000, b"1,5"),
    *(b"nan", b".inf", b"NaN", b"null", b"true", b"[]", b"{}", b"[[1], 2]", b'""', b'"', b"\0"),
    *(b"~x", b"../x", b"*a", b"? [a]", b"<<", b"2027-13-45", b"!!bool x", b"!!timestamp x"),
    *(b"!!python/name:os.getcwd", b"[" * 3000, "²٣é".encode(), b"\xff", b"\n", b"\\ud800"),
]


def damage(content, rng):
    # Most of a format's decisions are taken at its start.
    at = rng.randrange(min(len(content), rng.choice([40, 400, len(content)]))) if content else 0
    span = rng.choice([1, 4, 50])
    match rng.randrange(8):
        case 0:
            return content[:at]
        case 1:
            return content[:at] + content[at + span :]
        case 2:
            return content[: at + span] + content[at:]
        case 3:
            return content[:at] + rng.randbytes(1) + content[at + 1 :]
        case 4:
            at -= at % 4
            number = struct.pack(rng.choice(["<I", ">I"]), rng.choice(INTEGERS))
            return content[:at] + number + content[at + 4 :]
    word = re.compile(rb"[\w.]+|\Z").search(
        content, content.rfind(b" ", max(at - 20, 0), at) + 1 or at
    )
    return content[: word.start()] + rng.choice(WORDS) + content[word.end() :]


@pytest.mark.timeout(3600)
def test_damaged_files(specimen, capped, seed, full, figure, tmp_path):
    ends, faults, outcomes = Counter(), {}, []
    for name in SPECIMENS:
        path, reader = specimen(name), Path(name).parent.stem
        opened = path.with_name(READ_WITH.get(name, path.name))
        assert capped(reader, opened)[:2] == ("read", ""), name
        sound, rng = path.read_bytes(), random.Random(f"{seed} {name}")
        for number in range(700 if full else 30):
            content = sound
            for _ in range(rng.choice([1, 1, 2, 4])):
                content = damage(content, rng)
            path.write_bytes(content)
            outcomes.append(outcome := capped(reader, opened))
            ends[outcome.end] += 1
            if not (outcome.end == "read" or (outcome.end == "refused" and outcome.words)):
                (kept := tmp_path / f"{number}-{path.name}").write_bytes(content)
                faults.setdefault((name, outcome.words[-40:]), f"{kept}: {outcome.words[-600:]}")
    figure(
        f"{ends.total()} damaged files of {len(SPECIMENS)} kinds: {dict(ends)}; at most "
        f"{max(o.seconds for o in outcomes):.1f} s and {max(o.megabytes for o in outcomes):.0f} MB"
    )
    assert not faults, "\n".join(faults.values())
    assert min(ends["read"], ends["refused"]) > ends.total() / 20
