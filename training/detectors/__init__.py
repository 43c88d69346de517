"""The five detectors of the SAVE paper."""
