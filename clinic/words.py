"""How a finding is put into words, the same on a picture, in the console and in a report."""

from dermaflow.protocols import Finding
from dermaflow.protocols.exams import Band, LiveReading

CLASS_NAMES = {
    "AK": "Actinic keratosis",
    "BCC": "Basal cell carcinoma",
    "SK": "Benign keratosis",
    "MEL": "Melanoma",
    "NV": "Naevus",
    "SCC": "Squamous cell carcinoma",
    "DF": "Dermatofibroma",
    "VASC": "Vascular lesion",
}
BANDS: dict[Band, str] = {"low": "Low risk", "raised": "Raised risk", "high": "High risk"}
PRIOR = "Probabilities reflect the training set (by default half malignant), not a clinic's mix."
SIMULATED = "SIMULATED DATA: not from a patient"
DISCLAIMER = "Research software. Not a certified medical device."


def headline(finding: Finding | LiveReading) -> str:
    """The referral comes first, and nothing but a clear no may read as benign."""
    if finding.refer is not None:
        return "Refer" if finding.refer else "Below the referral threshold"
    return {
        "ok": "No referral advice",
        "no_lesion": "No lesion found",
        "uncertain": "Cannot tell",
        "rejected": "Not scored",
        "error": "Error",
    }[finding.status]
