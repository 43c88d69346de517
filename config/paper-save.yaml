# The SAVE paper's system as published: its own rendering, then its best detector, SSD300.
# These weights do not ship (those of the graph `paper-ssdlite` do). Make them with:
#   dermaflow train ssd --preset paper --input save --classes AK,BCC,SK --data DIR \
#     --out ~/dermaflow-models/paper-ssd
nodes:
  camera:
    type: camera.simulator
  quality:
    type: dermoscopy.quality
    inputs: {frames: camera.frames}
  save:
    type: dermoscopy.save
    mode: paper
    inputs: {frames: quality.frames}
  detector:
    type: dermoscopy.detector
    model: ~/dermaflow-models/paper-ssd
    inputs: {frames: save.frames}
  results:
    type: sinks.results
    inputs: {findings: detector.findings}
  pictures:
    type: sinks.pictures
    inputs: {frames: save.frames, detections: detector.findings}
