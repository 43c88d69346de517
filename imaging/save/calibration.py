from dermaflow.imaging.save.stored import Stored


class Calibration(Stored):
    noun = "calibration"
