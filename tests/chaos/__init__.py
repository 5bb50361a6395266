"""The chaos run: `python -m tests.chaos --help`."""
