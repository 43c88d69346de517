# Plays a folder of pictures as a camera:
#   dermaflow run --profile folder --set camera.path=FOLDER
nodes:
  camera:
    type: camera.folder
  probe: remove-simulator
