# Raw binary files, as DUB-style scanners export. Copy this file and enter your scanner's figures.
#   dermaflow analyze FILE --profile probe-raw --set probe.sampling_mhz=200 --out results
nodes:
  probe:
    type: ultrasound.file
    header_bytes: 0
    samples: 1024
    lines: 384
    dtype: uint16
    byte_order: little
    order: lines
    # offset: 32768
    # Nothing is measured in millimetres until these are given:
    # sampling_mhz: 200
    # line_mm: 0.033
    # sound_speed_m_s: 1580
  camera: remove-simulator
