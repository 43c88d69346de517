"""`dermaflow compare`: trains models in variants and seeds, and tests the differences."""
