# A USB (UVC) dermatoscope, by a name or path from `dermaflow devices`:
#   dermaflow run --profile usb --set camera.source=NAME
nodes:
  camera:
    type: camera.opencv
    format: MJPG
    width: 1920
    height: 1080
    fps: 30
  probe: remove-simulator
