"""Fisher information and counting statistics of records in continuous time."""
