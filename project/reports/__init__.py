"""Report jobs: two at a time, each in a scratch directory, each with a deadline."""
