# Two USB cameras. Both are scored and recorded; the console and its exams follow the first.
#   dermaflow run --profile two-cameras --set camera.source=NAME --set camera2.source=OTHER
nodes:
  camera: {type: camera.opencv, format: MJPG}
  camera2: {type: camera.opencv, format: MJPG}
  quality2:
    type: dermoscopy.quality
    inputs: {frames: camera2.frames}
  save2:
    type: dermoscopy.save
    inputs: {frames: quality2.frames}
  detector2:
    type: dermoscopy.detector
    inputs: {frames: save2.frames}
  results:
    inputs: {findings: [detector.findings, detector2.findings, sonogram.findings]}
  probe: remove-simulator
