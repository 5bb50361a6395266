import signal

import pytest

from orchestra import engine
from orchestra.models import Event, Instance
from orchestra.workers.sweeps import SWEEPS, runner
from tests.factories import people
from tests.sealing import KEY, seal, verify, with_keys

# The process kills itself just after its first statement that begins with some words.
SCRIPT = """
import os, signal, django
django.setup()
from django.contrib.auth.models import User
from django.db import connection
from orchestra import engine
from orchestra.models import Instance
from orchestra.store import retention
from tests.sealing import purge

def die(execute, sql, *rest):
    result = execute(sql, *rest)
    if sql.replace('"', "").replace("`", "").startswith({words!r}):
        os.kill(os.getpid(), signal.SIGKILL)
    return result

retention._are_small = lambda *arguments: False
with connection.execute_wrapper(die):
    {work}
"""


@pytest.mark.slow
def test_history_verifies_after_a_kill_in_forget_and_in_a_purge(spawn, flow):
    def kill(work, words):
        script = SCRIPT.format(work=work, words=words)
        assert spawn("-c", script, settings={"AUDIT_KEYS": [KEY]}).popen.wait(60) == -signal.SIGKILL
        assert verify()["problems"] == []

    [ann] = people("ann")
    flow.begin.then(flow.wait("w"))
    engine.cancel(engine.start(flow, by=ann), by=ann)
    with with_keys():
        seal()
        kill("engine.forget(User.objects.get())", "UPDATE orchestra_event")
        assert verify()["forgotten"] == 0
        kill("purge(Instance.objects.get())", "DELETE FROM orchestra_token")
        assert Instance.objects.exists()
        assert not Event.objects.exists()
        runner.run(SWEEPS["retention"])
        assert not Instance.objects.exists()
        report = verify()
        assert (report["problems"], report["purged"]) == ([], 1)
