"""Divides pictures into train, val and test so that no lesion or patient is in two of them."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

import xxhash

from dermaflow.imaging.names import fold
from dermaflow.training.samples import Sample

SHARES = {"train": 0.7, "val": 0.2, "test": 0.1}
_SPELLINGS = {"train": r"train(ing)?", "val": r"val(id(ation)?)?|dev", "test": r"test(ing)?"}


def split_name(text: str) -> str | None:
    """The split that a cell or a folder's name stands for: "Validation", "train2017"."""
    word = re.sub(r"([\s_-]?(set|data|images|\d+))?$", "", fold(text).rstrip("."))
    return next((name for name, form in _SPELLINGS.items() if re.fullmatch(form, word)), None)


def split_within(text: str) -> tuple[str | None, str]:
    """The one split that a longer name mentions, if any, and the name's other words."""
    words = re.findall(r"[^\W_]+", fold(text))
    named = {word: split for word in words if word != "dev" and (split := split_name(word))}
    if len(set(named.values())) != 1:
        return None, text
    return next(iter(named.values())), " ".join(word for word in words if word not in named)


def plain_id(text: str) -> str:
    """The same for 12, for the 0012 that it was before Excel, and for the 12.0 of pandas."""
    number = re.fullmatch(r"(\d+)(\.0)?", fold(text))
    return (number[1].lstrip("0") or "0") if number else fold(text).upper()


def group(samples: Sequence[Sample]) -> list[Sample]:
    """Ties pictures together by patient, lesion and content, and refuses a split that leaks."""
    parents = list(range(len(samples)))

    def root(index: int) -> int:
        while parents[index] != index:
            parents[index] = parents[parents[index]]
            index = parents[index]
        return index

    reused = _reused_lesion_ids(samples)
    first: dict[str, int] = {}
    placed: dict[str, Sample] = {}
    for index, sample in enumerate(samples):
        for tie in _ties(sample, reused):
            earlier, later = sorted((root(first.setdefault(tie, index)), root(index)))
            parents[later] = earlier
            if sample.split and placed.setdefault(tie, sample).split != sample.split:
                raise _leak(tie, placed[tie], sample)
    grouped = [replace(s, group=samples[root(i)].digest) for i, s in enumerate(samples)]
    for sample in grouped:
        if sample.split and placed.setdefault(sample.group, sample).split != sample.split:
            raise _leak("one patient or lesion", placed[sample.group], sample)
    return grouped


def complete(samples: Sequence[Sample]) -> list[Sample]:
    """Gives a split to each picture that has none, and takes val from train if it is missing.

    The choice follows the pictures' content, so it is the same for every seed and computer.
    """
    splits = {sample.group: sample.split for sample in samples if sample.split}
    splits |= _deal([sample for sample in samples if sample.group not in splits], SHARES)
    if "val" not in splits.values():
        training = [sample for sample in samples if splits[sample.group] == "train"]
        splits |= _deal(training, {"train": 0.8, "val": 0.2})
    return [replace(sample, split=splits[sample.group]) for sample in samples]


def of_collection(samples: Sequence[Sample], name: str) -> list[Sample]:
    if members := [s for s in samples if fold(s.collection or "") == fold(name)]:
        return members
    names = ", ".join(sorted({sample.collection for sample in samples if sample.collection}))
    raise ValueError(f"the data set has no collection {name!r}; it has {names or 'none'}")


def _deal(samples: Sequence[Sample], shares: dict[str, float]) -> dict[str, str]:
    """Each group goes to the split that is furthest short of its share of the group's class."""
    members = defaultdict(list)
    for sample in samples:
        members[sample.group].append(sample.label)
    sizes = Counter(sample.label for sample in samples)
    dealt: Counter[tuple[str, str]] = Counter()
    splits = {}
    for name in sorted(members, key=lambda name: xxhash.xxh3_64_intdigest(name.encode())):
        rarest = min(members[name], key=lambda label: (sizes[label], label))
        _, split = min(((dealt[rarest, s] + 0.5) / share, s) for s, share in shares.items())
        splits[name] = split
        dealt.update((label, split) for label in members[name])
    return splits


def _reused_lesion_ids(samples: Sequence[Sample]) -> set[str]:
    """Those that several patients have, as when each patient's lesions are numbered from 1."""
    pairs = {(plain_id(s.lesion), plain_id(s.patient)) for s in samples if s.lesion and s.patient}
    return {lesion for lesion, count in Counter(lesion for lesion, _ in pairs).items() if count > 1}


def _ties(sample: Sample, reused: set[str]) -> Iterator[str]:
    yield f"the same picture ({sample.digest})"
    if sample.patient:
        yield f"patient {plain_id(sample.patient)}"
    if sample.lesion and not (sample.patient and plain_id(sample.lesion) in reused):
        yield f"lesion {plain_id(sample.lesion)}"
    # Augmented copies keep their original's name: ISIC_0024306_flip.jpg, mole_jpg.rf.3f2a.jpg.
    if original := re.search(r"ISIC_\d{7}|.+(?=\.rf\.)", sample.path.name, re.IGNORECASE):
        yield f"picture {original[0].upper()}"


def _leak(tie: str, one: Sample, other: Sample) -> ValueError:
    return ValueError(
        f"the split leaks: {tie} is in {one.split} ({one.path.name}) and in {other.split}"
        f" ({other.path.name}), which would inflate every score. Keep each lesion and patient"
        " in one split, or pass --resplit to have the data divided afresh"
    )
