# The ultrasound paper's system as published: block DCT with Otsu's threshold, and a classifier of
# singular values. No weights ship, for want of labelled skin scans. Make them with:
#   dermaflow train ultrasound-svd --data DIR --out ~/dermaflow-models/paper-ultrasound
# or run the block map alone, with --set sonogram.model=null
nodes:
  probe:
    type: ultrasound.simulator
  bmode:
    type: ultrasound.bmode
    inputs: {scans: probe.scans}
  sonogram:
    type: ultrasound.sonogram
    method: published
    model: ~/dermaflow-models/paper-ultrasound
    inputs: {images: bmode.images}
  results:
    type: sinks.results
    inputs: {findings: sonogram.findings}
  pictures:
    type: sinks.pictures
    inputs: {images: bmode.images, sonograms: sonogram.findings}
