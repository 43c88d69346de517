# Plays an ultrasound file, or a folder of them, as a probe:
#   dermaflow run --profile probe-file --set probe.path=FILE
nodes:
  probe:
    type: ultrasound.file
  camera: remove-simulator
