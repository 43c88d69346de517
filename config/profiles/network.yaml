# A network camera, over RTSP or as Motion JPEG over HTTP:
#   dermaflow run --profile network --set camera.source=rtsp://HOST/STREAM
# Other users can read a command line: put an address with a password in a copy of this file.
nodes:
  camera:
    type: camera.opencv
    stall_s: 4  # Wi-Fi pauses for longer than a cable does.
  probe: remove-simulator
