"""The control-flow patterns of the manual. Each test is named by its pattern's number."""

import re
from pathlib import Path

import pytest

from orchestra import ForEach, Quorum, Workflow, engine
from orchestra.models import Instance
from tests.helpers import notes, noting, signal, status, waiting

pytestmark = pytest.mark.usefixtures("workflows")


def play(flow, *answers, **variables):
    """Start, signal the given nodes in turn, and say where the instance then waits."""
    instance = engine.start(flow, variables=variables)
    for answer in answers:
        signal(instance, *answer.split())
    return " ".join(waiting(instance)) or status(instance)


def waits(flow, names):
    return [flow.wait(name) for name in names]


def test_1_11(flow):
    flow.begin.then(flow.wait("a")).then(flow.wait("b"))
    assert [play(flow, *"ab"[:n]) for n in range(3)] == ["a", "b", "completed"]


def test_2_3(flow):
    flow.begin.then(*waits(flow, "ab")).then(flow.parallel("join")).then(flow.wait("z"))
    assert [play(flow, *"ab"[:n]) for n in range(3)] == ["a b", "b join", "z"]


@pytest.mark.parametrize(("kind", "both"), [("choice", "a"), ("inclusive", "a b")])
def test_4_5_6_7(flow, kind, both):
    split, join = getattr(flow, kind)("split"), getattr(flow, kind)("join")
    flow.begin.then(split).when("n > 1").then(flow.wait("a")).then(join).then(flow.wait("z"))
    split.when("n > 0").then(flow.wait("b")).then(join)
    assert play(flow, n=2) == both
    assert play(flow, *both.split(), n=2) == "z"
    assert play(flow, "b", n=1) == "z"


def test_8(flow):
    flow.begin.then(*waits(flow, "ab")).then(flow.wait("z"))
    assert play(flow, "a", "b") == "z z"


@pytest.mark.parametrize(
    ("n", "rest", "left"),
    [(1, "ignore", "b c z"), (1, "cancel", "z"), (2, "ignore", "c z"), (2, "cancel", "z")],
)
def test_9_29_30_32(flow, n, rest, left):
    flow.begin.then(*waits(flow, "abc")).then(flow.join("j", Quorum(n, rest=rest))).then(
        flow.wait("z")
    )
    assert play(flow, *"ab"[:n]) == left
    assert play(flow, *"ab"[:n], *left.split()[:-1]) == "z"


def test_10_21(flow):
    a, b = waits(flow, "ab")
    flow.begin.then(a).then(b)
    b.on("a").then(a)
    b.on("b").then(b)
    b.otherwise().then(flow.end("end"))
    assert play(flow, "a", "b b", "b a", "a", "b") == "completed"


def test_12(flow):
    other = Workflow("other")
    other.begin.then(other.wait("w"))
    flow.begin.then(
        flow.step(lambda ctx: engine.start(other).pk, id="s", for_each=ForEach("[1, 2]"))
    )
    assert play(flow) == "completed"
    assert Instance.objects.live().count() == 2


@pytest.mark.parametrize("over", ["[1, 2]", "items"])
def test_13_14(flow, over):
    flow.begin.then(flow.wait("a", for_each=ForEach(over))).then(flow.wait("z"))
    assert [play(flow, *"a" * n, items=[1, 2]) for n in range(3)] == ["a a", "a", "z"]


def test_15(flow):
    scope = flow.begin.then(flow.scope("scope"))
    more = scope.begin.then(scope.wait("more"))
    more.on("yes").then(scope.wait("a"), more)
    more.otherwise().then(scope.end("enough"))
    scope.then(flow.wait("z"))
    assert play(flow, "more yes", "more yes", "more", "a") == "a"
    assert play(flow, "more yes", "more yes", "more", "a", "a") == "z"


def test_16(flow):
    a, b = waits(flow, "ab")
    flow.begin.then(flow.race("race")).then(a, b)
    b.then(flow.wait("z"))
    assert play(flow) == "a b"
    assert play(flow, "a") == "completed"
    assert play(flow, "b") == "z"


def test_18_23(flow, workflows):
    milestone = flow.begin.then(flow.wait("before")).then(flow.wait("milestone"))
    milestone.on_message("go", interrupt=False).then(noting(flow, "allowed"))
    instance = engine.start(flow)
    for node in ("before", "milestone"):
        engine.broadcast("go")
        workflows.drain()
        signal(instance, node)
    assert notes() == ["allowed"]


@pytest.mark.parametrize("what", ["task", "region", "items"])
def test_19_24_25_26(flow, workflows, what):
    if what == "region":
        node = flow.scope("a")
        node.begin.then(*waits(node, "bc"))
    else:
        node = flow.task("a", for_each=ForEach("[1, 2]") if what == "items" else None)
    flow.begin.then(node).on_message("stop").then(flow.wait("z"))
    engine.send("stop")
    instance = engine.start(flow)
    workflows.drain()
    assert waiting(instance) == ["z"]


def test_20_43(flow):
    flow.begin.then(flow.wait("a")).then(flow.end("end", terminate=True))
    flow.begin.then(flow.wait("b"))
    engine.cancel(cancelled := engine.start(flow))
    assert play(flow, "a") == "completed"
    assert cancelled.status == "cancelled"


def test_22(flow):
    choice = flow.begin.then(flow.choice("deeper"))
    choice.when("n > 0").then(flow.call("again", flow, inputs={"n": "n - 1"}))
    choice.otherwise().then(flow.end("end"))
    assert play(flow, n=3) == "completed"
    assert Instance.objects.count() == 4


def test_33_42(flow):
    a, b = waits(flow, "ab")
    flow.begin.then(a, a, b, b)
    join = a.then(flow.parallel("join"))
    b.then(join).then(flow.wait("z"))
    assert play(flow, *"aab") == "b join z"
    assert play(flow, *"aabb") == "z z"


@pytest.mark.parametrize(("rest", "left"), [("ignore", "a z"), ("cancel", "z")])
def test_34_35(flow, rest, left):
    each = ForEach("[1, 2, 3]", until=Quorum(2, rest=rest))
    flow.begin.then(flow.wait("a", for_each=each)).then(flow.wait("z"))
    assert play(flow, "a", "a") == left


def test_37_38(flow):
    (a, b), join = waits(flow, "ab"), flow.inclusive("join")
    flow.begin.then(a, b)
    a.then(join).then(flow.wait("z"))
    b.on("again").then(b)
    b.on("join").then(join)
    b.otherwise().then(flow.end("away"))
    assert play(flow, "a", "b again") == "b join"
    assert play(flow, "a", "b again", "b join") == play(flow, "a", "b") == "z"


def test_the_table_has_the_patterns_that_are_tested_and_the_page_names_the_rest():
    page = (Path(__file__).parent.parent / "docs/reference/patterns.md").read_text()
    table, rest = (re.findall(r"\((\d+)\)", part) for part in page.split("not supported"))
    assert sorted(map(int, table + rest)) == list(range(1, 44))
    tests = [name for name in globals() if re.match(r"test_\d", name)]
    assert set(table) == {number for name in tests for number in re.findall(r"\d+", name)}
    assert f"{len(table)} of the 43" in page
