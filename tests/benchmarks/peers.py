"""The same work in each engine, in turns. Each function runs an instance and returns a check."""

import threading
from statistics import median

from orchestra import engine
from orchestra.models import Instance
from orchestra.workers.heartbeat import Heartbeat
from orchestra.workers.slots import Slot
from tests.benchmarks import with_dbos, with_spiff, with_viewflow
from tests.benchmarks.measuring import row, seconds, traffic


def ours(name, slot):
    def work():
        instance = engine.start(name)
        if name == "signal":
            engine.signal(instance.tokens.live().get(), variables={"ok": True})
        elif name == "background":
            slot.work(seconds=60)
        return lambda: Instance.objects.filter(
            pk=instance.pk, status="completed", end_node="done"
        ).exists()

    return work


def timed(work):
    checks = []
    taken = seconds(lambda: checks.append(work()))
    assert checks[0](), "It did not finish."
    return taken * 1000


def run(options):
    row("Work", "Engine", "Median ms", "Times orchestra's", "Statements", "Commits")
    with Heartbeat() as heartbeat, with_dbos.launched():
        slot = Slot([], heartbeat, threading.Event())
        for name in ("chain", "signal", "fork8", "fork1000", "background"):
            if options.only not in name:
                continue
            engines = {"orchestra": ours(name, slot)}
            if name == "background":
                engines["DBOS"] = with_dbos.work
            else:
                engines |= {
                    "Viewflow": with_viewflow.work(name),
                    "SpiffWorkflow": with_spiff.work(name),
                }
            wide = name == "fork1000"
            for work in [engines["orchestra"]] if wide else engines.values():
                work()
            counts = {peer: traffic(work) for peer, work in engines.items()}
            times = {peer: [] for peer in engines}
            for _ in range(3 if wide else options.rounds):
                for peer, work in engines.items():
                    times[peer].append(timed(work))
            for peer, taken in times.items():
                ratio = median(a / b for a, b in zip(taken, times["orchestra"], strict=True))
                row(name, peer, median(taken), ratio, *counts[peer])
