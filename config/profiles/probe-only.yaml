# A room without a dermatoscope.
nodes:
  camera: null
