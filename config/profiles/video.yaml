# Plays a video file as a camera, at the video's own pace:
#   dermaflow run --profile video --set camera.source=FILE
nodes:
  camera:
    type: camera.opencv
  probe: remove-simulator
