# The SAVE paper's system with weights that ship: our default rendering, then a small SSDLite.
# It knows only AK, BCC and SK, so it never advises against referral.
nodes:
  camera:
    type: camera.simulator
  quality:
    type: dermoscopy.quality
    inputs: {frames: camera.frames}
  save:
    type: dermoscopy.save
    mode: save
    inputs: {frames: quality.frames}
  detector:
    type: dermoscopy.detector
    model: shipped:ssdlite-save
    inputs: {frames: save.frames}
  results:
    type: sinks.results
    inputs: {findings: detector.findings}
  pictures:
    type: sinks.pictures
    inputs: {frames: save.frames, detections: detector.findings}
