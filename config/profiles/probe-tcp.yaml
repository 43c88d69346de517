# A digitiser that serves bare frames over TCP. Copy this file and enter its figures.
#   dermaflow run --profile probe-tcp --set probe.host=HOST --set probe.port=PORT
nodes:
  probe:
    type: ultrasound.tcp
    samples: 1024
    lines: 384
    dtype: uint16
    order: lines
    # Nothing is measured in millimetres until these are given:
    # sampling_mhz: 200
    # line_mm: 0.033
  camera: remove-simulator
