"""What is done with a dermatoscope's frames: quality, SAVE and detection."""
