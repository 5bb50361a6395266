import os
from pathlib import Path

from tests.helpers import missing

ROOT = Path(os.environ.get("ORCHESTRA_CORPUS") or "/nonexistent")


def cases(found):
    """With no corpus, stand in one case that says so."""
    return list(found()) if ROOT.is_dir() else [None]


def require(case):
    if case is None:
        missing(
            "ORCHESTRA_CORPUS, a folder with the betsy and MIWG files (see docs/guides/bpmn.md)"
        )
