"""Gives pytest-django users the `workflows` fixture. pytest loads this before Django is set up."""

from collections.abc import Iterator
from typing import Any

import pytest


@pytest.fixture
def workflows(db: None) -> Iterator[Any]:
    """The driver of `orchestra.testing`."""
    from orchestra.testing import Driver

    with Driver() as driver:
        yield driver
