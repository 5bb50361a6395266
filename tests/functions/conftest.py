import pytest

from orchestra.engine.functions import driver


@pytest.fixture(params=["replayed", "suspended"])
def workflows(request, workflows, monkeypatch):
    """Run each test as the kit does, with a replay at every call, and as a worker does."""
    if request.param == "suspended":
        monkeypatch.setattr(driver, "rehearse", None)
    yield workflows
    driver.forget()
