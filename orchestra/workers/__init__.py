"""Running jobs: lease a token, run it with no lock held, report in a turn."""
