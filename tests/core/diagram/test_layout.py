from itertools import combinations, pairwise

import pytest
from django.utils import translation
from hypothesis import given, settings

from orchestra.core.diagram.captions import Captions
from orchestra.core.diagram.layout import lay_out
from orchestra.definition.catalogue import catalogue
from orchestra.definition.registry import registry
from orchestra.models import presentation
from tests.core.kernel.blocks import blocks, build


def meet(box, left, top, right, bottom):
    across = left < box.x + box.width - 0.1 and box.x + 0.1 < right
    return across and top < box.y + box.height - 0.1 and box.y + 0.1 < bottom


def segments(graph, layout):
    """Yield each straight piece of a flow: whether it is level, where it lies, and its extent."""
    for flow in graph.document.flows:
        for p, q in pairwise(layout.flows[flow.id]):
            if p.y == q.y:
                yield flow, True, p.y, min(p.x, q.x), max(p.x, q.x)
            else:
                yield flow, False, p.x, min(p.y, q.y), max(p.y, q.y)


def faults_of(graph):
    """Count the crossings, and list the pairs of flows that somewhere look like one line."""
    crossings = set()
    merged = set()
    pieces = list(
        segments(graph, lay_out(graph, Captions(graph, presentation.labels(graph), translation)))
    )
    for (a, level, at, start, end), (b, other_level, other_at, low, high) in combinations(
        pieces, 2
    ):
        if a == b:
            continue
        if level != other_level and start < other_at < end and low < at < high:
            crossings.add((at, other_at) if level else (other_at, at))
        elif level == other_level and abs(at - other_at) < 7 and max(start, low) < min(end, high):
            merged.add((a, b))
    return len(crossings), merged


def is_one_way_anyway(a, b):
    """They lead to one node, or are always taken together."""
    plain = not (a.conditional or a.default or b.conditional or b.default)
    return a.target == b.target or (a.source == b.source and plain)


def assert_clear(graph):
    assert [pair for pair in faults_of(graph)[1] if not is_one_way_anyway(*pair)] == []
    layout = lay_out(graph, Captions(graph, presentation.labels(graph), translation))

    def around(id):
        """The node's host, and the scopes that it is in."""
        node, found = graph.nodes[id], set()
        while node.scope:
            found.add(node.scope)
            node = graph.nodes[node.scope]
        return found | {getattr(graph.nodes[id], "host", None)}

    assert layout.nodes.keys() == graph.nodes.keys()
    for (one, a), (other, b) in combinations(layout.nodes.items(), 2):
        if one not in around(other) and other not in around(one):
            assert not meet(a, b.x, b.y, b.x + b.width, b.y + b.height), (one, other)
    for flow in graph.document.flows:
        for p, q in pairwise(layout.flows[flow.id]):
            assert p.x == q.x or p.y == q.y
            span = min(p.x, q.x), min(p.y, q.y), max(p.x, q.x), max(p.y, q.y)
            crossed = {id for id, box in layout.nodes.items() if meet(box, *span)}
            assert crossed <= around(flow.target), flow.id


@pytest.mark.parametrize("name", sorted(registry))
def test_no_node_overlaps_another_or_a_flow_in_the_examples(name):
    assert_clear(catalogue.find(name).graph)


@settings(max_examples=150, derandomize=True, deadline=None, database=None)
@given(blocks)
def test_nor_in_generated_workflows(block):
    build(block)
    assert_clear(catalogue.find("w").graph)


def tangle(flow, size=60):
    nodes = [flow.task(f"task {n}") for n in range(size)]
    flow.begin.then(nodes[0])
    for n, node in enumerate(nodes[1:], 1):
        nodes[(n - 1) // 2 if n < 8 else n - 4].then(node)
        if n % 7 == 0:
            node.when("again").then(nodes[n - 4 * (n % 2)])
        if n % 9 == 0:
            node.after("P1D").then(nodes[min(n + 6, size - 1)])


def test_nor_among_sixty_nodes_with_loops_and_timeouts(flow):
    tangle(flow)
    assert_clear(catalogue.find(flow).graph)


@pytest.mark.parametrize("name", sorted(registry))
def test_the_examples_have_few_crossings_and_no_two_outcomes_share_a_line(name):
    crossings, merged = faults_of(catalogue.find(name).graph)
    assert crossings <= 4
    assert [(a.id, b.id) for a, b in merged if a.on or b.on if a.target != b.target] == []


@settings(max_examples=100, derandomize=True, deadline=None, database=None)
@given(blocks)
def test_generated_workflows_have_few_crossings_for_their_size(block):
    build(block)
    graph = catalogue.find("w").graph
    assert faults_of(graph)[0] <= len(graph.document.flows) // 8
