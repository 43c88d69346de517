# A room without ultrasound.
nodes:
  probe: null
