# Adds the Gabor-CNN as a second opinion, outside the verdict. Its findings are further lines of
# results.jsonl, told apart by `model`; its pictures, with the Gabor magnitude, go to gabor/.
nodes:
  melanoma:
    type: dermoscopy.melanoma
    inputs: {frames: [quality.frames, exam.frames]}
  gabor:
    type: sinks.pictures
    inputs: {frames: [quality.frames, exam.frames], detections: melanoma.findings}
  results:
    inputs: {findings: [detector.findings, melanoma.findings, sonogram.findings]}
