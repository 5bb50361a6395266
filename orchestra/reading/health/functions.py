"""Replays the functions of live instances, to find those that today's code could not resume."""

from collections import Counter
from collections.abc import Iterator

from orchestra.core.kernel.host import TokenFilter
from orchestra.core.kernel.state import TokenState
from orchestra.engine.functions import driver
from orchestra.models import Instance
from orchestra.reading.health.handlers import versions_in_use
from orchestra.store import loading, versions
from orchestra.store.database import chunks


def differing(using: str) -> Iterator[str]:
    """Yield an error for each function that does not replay, with one instance as an example."""
    counts: Counter[tuple[str, str]] = Counter()
    examples: dict[tuple[str, str], str] = {}
    for token in _at_work(using):
        if fault := driver.trouble_in_a_replay(using, token):
            function = (token.instance.workflow, token.node)
            counts[function] += 1
            examples.setdefault(function, f"In instance {token.instance.id}: {fault.message}")
    for (workflow, node), count in counts.items():
        yield (
            f"{count} live instance(s) of {workflow!r} cannot replay the function {node!r} with "
            f"this code. {examples[workflow, node]}"
        )


def _at_work(using: str) -> Iterator[TokenState]:
    """Yield the token of each function that has begun and has not ended."""
    live = Instance.objects.using(using).live()
    for version in versions_in_use(using).values_list("pk", flat=True):
        graph = versions.load_if_readable(using, version)
        if graph is None or not graph.has_functions:
            continue
        for ids in chunks(live.filter(version=version).order_by("pk").values_list("pk", flat=True)):
            for instance in loading.load_instances(using, set(ids)).values():
                tokens = loading.load_tokens(using, instance, TokenFilter())
                yield from (token for token in tokens if token.epoch and not token.is_over)
