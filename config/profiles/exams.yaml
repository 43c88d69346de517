# Temporary, while the console is being built: becomes part of default.yaml.
nodes:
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
  exam:
    type: clinic.exam
    inputs: {commands: console.commands, frames: quality.frames, scans: probe.scans}
  save:
    inputs: {frames: [quality.frames, exam.frames], commands: console.modes}
  bmode:
    inputs: {scans: [probe.scans, exam.scans]}
  diagnosis:
    type: clinic.diagnosis
    inputs: {states: exam.states, findings: [detector.findings, sonogram.findings]}
  keeper:
    type: clinic.keeper
    inputs:
      commands: [console.modes, console.amendments]
      streams: [exam.states, exam.accepted, exam.frames, exam.scans, diagnosis.verdicts,
                camera.frames, probe.scans, detector.findings, sonogram.findings]
  results:
    inputs: {exam: exam.states, verdicts: diagnosis.verdicts}
