"""A resource that tests can acquire, break and count."""

import pytest

from orchestra import resource
from orchestra.models import Resource
from orchestra.workers.sweeps import SWEEPS, runner


@pytest.fixture(name="box")
def box_fixture():
    @resource("box")
    class Box:
        live, stuck, released = set(), set(), []
        on_acquire = on_release = staticmethod(lambda: None)

        def acquire(self, key, name="box"):
            assert Resource.objects.filter(key=key).exists()
            self.on_acquire()
            self.live.add(key)
            if name == "broken":
                raise OSError("halfway")
            return name

        def release(self, key, handle):
            self.on_release()
            if handle in self.stuck:
                raise OSError("stuck")
            self.released.append(handle)
            self.live.discard(key)

    return Box


def taking(flow, box, *names, **options):
    return flow.step(
        lambda ctx: [ctx.acquire(box, name=name) for name in names],
        id="take",
        background=True,
        **options,
    )


def release():
    return runner.run(SWEEPS["resources"])
