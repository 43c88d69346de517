# Both modalities, from devices to results. A profile puts real devices in place of the simulators.
nodes:
  camera:
    type: camera.simulator
  quality:
    type: dermoscopy.quality
    inputs: {frames: camera.frames}
  save:
    type: dermoscopy.save
    inputs: {frames: quality.frames}
  detector:
    type: dermoscopy.detector
    inputs: {frames: save.frames}

  probe:
    type: ultrasound.simulator
  bmode:
    type: ultrasound.bmode
    inputs: {scans: probe.scans}
  sonogram:
    type: ultrasound.sonogram
    inputs: {images: bmode.images}

  results:
    type: sinks.results
    inputs: {findings: [detector.findings, sonogram.findings]}
