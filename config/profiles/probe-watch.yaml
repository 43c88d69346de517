# Reads what a scanner's own software exports into a folder:
#   dermaflow run --profile probe-watch --set probe.path=FOLDER
nodes:
  probe:
    type: ultrasound.watch
  camera: remove-simulator
