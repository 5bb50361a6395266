"""The BPMN, DMN and form files that this process has read, for `orchestra_worker --reload`."""

from collections import deque
from os import PathLike
from pathlib import Path

# The bound is for a web process, which reads each file that is uploaded to be checked.
paths: deque[Path] = deque(maxlen=5_000)


def note(path: str | PathLike[str]) -> None:
    paths.append(Path(path).absolute())
