"""Sessions as files for other programs: pictures, video and training sets."""
