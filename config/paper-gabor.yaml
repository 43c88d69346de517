# The Gabor-CNN paper's system, with the compact network that ships. For the published widths:
#   dermaflow train gabor-cnn --preset paper --data DIR --out my-gabor
#   dermaflow run paper-gabor --set melanoma.model=my-gabor
nodes:
  camera:
    type: camera.simulator
  quality:
    type: dermoscopy.quality
    inputs: {frames: camera.frames}
  melanoma:
    type: dermoscopy.melanoma
    inputs: {frames: quality.frames}
  results:
    type: sinks.results
    inputs: {findings: melanoma.findings}
  pictures:
    type: sinks.pictures
    inputs: {frames: quality.frames, detections: melanoma.findings}
