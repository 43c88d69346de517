"""One finding for a lesion, from what was made of each of its captures."""

from collections.abc import Mapping, Sequence
from statistics import fmean, median
from typing import Any

import numpy as np

from dermaflow.protocols import Detection, Finding, Origin, Sonogram
from dermaflow.protocols.exams import Band, Capture, Verdict

HIGH_RISK = 0.7
UNLIKE = 0.5
"""Pictures disagree if they differ by more than this in the probability of some class."""
Fields = dict[str, Any]


def band_of(refer: bool | None, malignancy: float | None) -> Band | None:
    """`low` only with a clear no. Where it cannot be told there is no band."""
    if refer is None:
        return None
    return "low" if not refer else "high" if (malignancy or 0) >= HIGH_RISK else "raised"


def mean_scores(findings: Sequence[Finding]) -> Fields:
    scores = [finding.probabilities for finding in findings if finding.probabilities]
    if not scores:
        return {}
    means = {name: round(fmean(each.get(name, 0) for each in scores), 4) for name in scores[0]}
    malignancies = [each.malignancy for each in findings if each.malignancy is not None]
    return {
        "probabilities": dict(sorted(means.items(), key=lambda item: -item[1])),
        "malignancy": round(fmean(malignancies), 4) if malignancies else None,
    }


def conclude(
    origin: Origin, captures: Sequence[Capture], findings: Mapping[int, Finding]
) -> Verdict:
    """One capture that says refer is enough. Saying no takes every scored capture, without doubt.

    The models' thresholds were set for single pictures, and a mean could hide the one view that
    shows the cancer.
    """
    known = {each.number: findings[each.number] for each in captures if each.number in findings}
    fit = {n: found for n, found in known.items() if found.status not in ("rejected", "error")}
    pictures = {n: found for n, found in fit.items() if isinstance(found, Detection)}
    scans = [found for found in fit.values() if isinstance(found, Sonogram)]
    scored = [found for found in fit.values() if found.probabilities]
    scored_pictures = {n: found for n, found in pictures.items() if found.probabilities}
    # Two kinds of model may have different classes, so scans give the scores only when alone.
    leading: Sequence[Finding] = list(scored_pictures.values()) or scored
    scores = mean_scores(leading)
    disagreement = _disagreement(scored, list(pictures.values()), scans)
    decided = _decide(list(known.values()), list(fit.values()), scored, len(captures) - len(known))
    return Verdict(
        origin=origin,
        **decided,
        **scores,
        **_thickness(captures, fit),
        band=band_of(decided.get("refer"), scores.get("malignancy")),
        model=leading[0].model if leading else None,
        diameter_mm=_diameter_mm(captures, pictures),
        disagreement=disagreement,
        rests_on=tuple(fit),
        considered=tuple(known),
        lead=max(scored_pictures, key=lambda n: pictures[n].malignancy or 0, default=None),
    )


def _decide(known: list[Finding], fit: list[Finding], scored: list[Finding], due: int) -> Fields:
    if referring := [found for found in scored if found.refer]:
        sure = any(found.status == "ok" for found in referring)
        return {"status": "ok", "refer": True} if sure else _unsure(referring) | {"refer": True}
    if due or not known:
        return {"status": "uncertain", "reason": "Being scored." if due else "No capture is kept."}
    if not fit:
        return {"status": "rejected", "reason": known[-1].reason}
    if scored:
        doubtful = [found for found in scored if found.refer is None]
        return _unsure(doubtful) if doubtful else {"status": "ok", "refer": False}
    if all(found.status == "no_lesion" for found in fit):
        return {"status": "no_lesion", "reason": "No lesion was found in the captures."}
    if any(isinstance(found, Sonogram) and found.lesions for found in fit):
        reason = "Ultrasound gives measurements only. A diagnosis needs a picture of the lesion."
        return {"status": "uncertain", "reason": reason}
    return _unsure([found for found in fit if found.status != "no_lesion"])


def _unsure(findings: list[Finding]) -> Fields:
    reason = findings[-1].reason or "The model does not know every malignant class."
    return {"status": "uncertain", "reason": reason}


def _disagreement(
    scored: list[Finding], pictures: list[Detection], scans: list[Sonogram]
) -> str | None:
    yes, no = ({f.modality for f in scored if f.refer is answer} for answer in (True, False))
    if yes and no:
        if yes.isdisjoint(no):
            return f"The {yes.pop()} says refer, and the {no.pop()} does not."
        return "Some captures say refer, and some do not."
    scores = [found.probabilities for found in pictures if found.probabilities]
    if any(p - other.get(n, 0) > UNLIKE for s in scores for n, p in s.items() for other in scores):
        return "The pictures point to different classes: check that all are of this lesion."
    seen = {found.status != "no_lesion" for found in pictures}
    heard = {bool(scan.lesions) for scan in scans if scan.lesions or scan.status == "no_lesion"}
    if True in seen and heard == {False}:
        return "Ultrasound shows no lesion in the dermis: it may be too thin, or out of the plane."
    if seen == {False} and True in heard:
        return "Ultrasound shows a lesion that the pictures do not."
    if len(seen) == 2:
        return "Some pictures show no lesion."
    return None


def _thickness(captures: Sequence[Capture], fit: Mapping[int, Finding]) -> Fields:
    """The greatest in the captured scans, and in the sweeps that they were taken in.

    A sweep counts only through a scan that shows a lesion: of many healthy frames, one may not.
    """
    scans = {n: found for n, found in fit.items() if isinstance(found, Sonogram) and found.lesions}
    if not scans:
        return {}
    measured = [(lesion, scan) for scan in scans.values() for lesion in scan.lesions]
    sweeps = [each.sweep for each in captures if each.sweep and each.number in scans]
    thickest, scan = max(measured, key=lambda pair: pair[0].thickness_mm)
    greatest_mm = max([thickest.thickness_mm, *(sweep.thickness_mm for sweep in sweeps)])
    caveat = scan.caveat
    if round(greatest_mm, 2) > round(thickest.thickness_mm, 2):
        pictured = f"the thickest captured scan shows {thickest.thickness_mm:.2f} mm"
        caveat = f"The greatest over the sweep; {pictured}. {caveat or ''}".strip()
    floors = [*(lesion.floor_seen for lesion, _ in measured), *(s.floor_seen for s in sweeps)]
    return {"thickness_mm": greatest_mm, "floor_seen": all(floors), "caveat": caveat}


def _diameter_mm(captures: Sequence[Capture], pictures: Mapping[int, Detection]) -> float | None:
    """The median, over the pictures, of the greatest distance across the outline."""
    diameters = []
    for capture in captures:
        found = pictures.get(capture.number)
        if found and found.detections and found.detections[0].outline and capture.mm_per_pixel:
            points = np.array(found.detections[0].outline)
            across = np.linalg.norm(points[:, None] - points, axis=2).max()
            diameters.append(float(across) * capture.mm_per_pixel)
    return round(median(diameters), 1) if diameters else None
