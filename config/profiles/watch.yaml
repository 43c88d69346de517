# A folder into which a camera's own software saves photos:
#   dermaflow run --profile watch --set camera.path=FOLDER
nodes:
  camera:
    type: camera.watch
  probe: remove-simulator
