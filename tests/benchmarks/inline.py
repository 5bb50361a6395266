"""Workflows that need no worker, in each engine in turn."""

from functools import cache
from importlib import import_module
from statistics import median

from django.db import connection

from orchestra import engine
from orchestra.models import Instance
from tests.benchmarks.databases import empty, tables_of
from tests.benchmarks.measuring import heading, is_chosen, row, seconds, traffic

PEERS = {"Viewflow": "with_viewflow", "SpiffWorkflow": "with_spiff"}


@cache
def work(engine_name, name):
    """Return a function that runs one instance, and returns a check that the instance finished."""
    if engine_name in PEERS:
        return import_module(f"tests.benchmarks.{PEERS[engine_name]}").work(name)

    def once():
        instance = engine.start(name)
        if name == "signal":
            engine.signal(instance.tokens.live().get(), variables={"ok": True})
        ended = {"status": "completed", "end_node": "done"}
        return lambda: Instance.objects.filter(pk=instance.pk, **ended).exists()

    return once


def timed(once):
    """Return the milliseconds that one instance takes."""
    checks = []
    taken = seconds(lambda: checks.append(once()))
    assert checks[0](), "It did not finish."
    return taken * 1000


def run(options):
    heading("Work", "Engine", "Median ms", "Times orchestra's", "Statements", "Round trips")
    names = ["orchestra", *(PEERS if connection.vendor == "postgresql" else [])]
    for name in ("chain", "signal", "fork8", "fork1000"):
        if not is_chosen(name, options):
            continue
        empty(tables_of("orchestra") | tables_of("viewflow"))
        engines = {peer: work(peer, name) for peer in names}
        is_wide = name == "fork1000"
        for once in [engines["orchestra"]] if is_wide else engines.values():
            once()
        counts = {peer: traffic(once) for peer, once in engines.items()}
        times = {peer: [] for peer in engines}
        for _ in range(options.rounds * (1 if is_wide else 20)):
            for peer, once in engines.items():
                times[peer].append(timed(once))
        for peer, taken in times.items():
            ratio = median(a / b for a, b in zip(taken, times["orchestra"], strict=True))
            row(name, peer, median(taken), ratio, *counts[peer])
