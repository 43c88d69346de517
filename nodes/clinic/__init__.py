"""From frames to a patient's record: the exam, the verdicts, and their safe keeping."""
