# Both modalities, from devices to the console. A profile puts real devices in place of these two.
nodes:
  camera:
    type: camera.simulator
  probe:
    type: ultrasound.simulator

  # Each frame. The exam's captures take the same road, and are never dropped.
  quality:
    type: dermoscopy.quality
    inputs: {frames: camera.frames}
  save:
    type: dermoscopy.save
    inputs: {frames: [quality.frames, exam.frames], commands: console.modes}
  detector:
    type: dermoscopy.detector
    inputs: {frames: save.frames}
  bmode:
    type: ultrasound.bmode
    inputs: {scans: [probe.scans, exam.scans]}
  sonogram:
    type: ultrasound.sonogram
    inputs: {images: bmode.images}
  results:
    type: sinks.results
    inputs:
      findings: [detector.findings, sonogram.findings]
      verdicts: diagnosis.verdicts
      exam: exam.states

  # Each patient and lesion. The profile `headless` leaves these out.
  exam:
    type: clinic.exam
    inputs: {commands: console.commands, frames: quality.frames, scans: probe.scans}
  diagnosis:
    type: clinic.diagnosis
    inputs: {states: exam.states, findings: [detector.findings, sonogram.findings]}
  keeper:
    type: clinic.keeper
    inputs:
      commands: [console.modes, console.amendments]
      streams: [exam.states, exam.accepted, exam.frames, exam.scans, diagnosis.verdicts,
                camera.frames, probe.scans, detector.findings, sonogram.findings]
  console:
    type: sinks.console
    inputs:
      frames: save.view
      detections: detector.findings
      images: bmode.images
      sonograms: sonogram.findings
      readings: diagnosis.readings
      verdicts: diagnosis.verdicts
      exam: exam.states
      store: keeper.states
