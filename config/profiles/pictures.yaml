# Adds annotated pictures to the output folder. `--pictures` is short for this profile.
nodes:
  pictures:
    type: sinks.pictures
    inputs:
      frames: save.view
      detections: detector.findings
      images: bmode.images
      sonograms: sonogram.findings
