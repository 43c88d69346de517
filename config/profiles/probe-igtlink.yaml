# A scanner behind an OpenIGTLink server, such as PLUS:
#   dermaflow run --profile probe-igtlink --set probe.host=HOST --set probe.sampling_mhz=200
nodes:
  probe:
    type: ultrasound.igtlink
    port: 18944
  camera: remove-simulator
