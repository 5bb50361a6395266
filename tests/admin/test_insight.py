"""The figures of a history whose answers are worked out by hand."""

import csv
import re
from datetime import UTC, date, datetime, timedelta

import pytest
import time_machine
from django.utils import timezone

from orchestra import ForEach, Workflow, engine
from orchestra.models import Instance
from orchestra.reading.insight import figures as figures_module
from orchestra.reading.insight import sampling
from orchestra.reading.insight.figures import Insight
from orchestra.reading.insight.periods import Period
from orchestra.workers.worker import Worker
from tests.admin.console import ROOT, listed
from tests.helpers import DAY, HOUR, complete, incident, signal, signal_item
from tests.inbox.visiting import words

pytestmark = pytest.mark.django_db
MONDAY = datetime(2024, 3, 4, 9, tzinfo=timezone.get_default_timezone()).astimezone(UTC)
WEEK = Period(date(2024, 3, 4), date(2024, 3, 10))
URL = f"{ROOT}instance/insight/w/?first={WEEK.first}&last={WEEK.last}"


def at(hours):
    return time_machine.travel(MONDAY + HOUR * hours, tick=False)


def insight():
    return Insight(Instance.objects.all(), "w", WEEK)


@pytest.fixture
def history(flow):
    """Five finish in the week, after 2, 10, 30, 48 and 80 hours. One of them began before it."""

    @flow.step(label="=Pay")
    def pay(ctx):
        if ctx.variables.get("broken"):
            raise RuntimeError

    review = flow.begin.then(flow.task("review", outcomes=["yes", "no", "back"], due=DAY))
    review.on("yes").then(pay).then(flow.end("paid"))
    review.on("no").then(flow.end("refused"))
    review.on("back").then(flow.task("correct")).then(review)
    review.after(DAY * 2).then(flow.end("lapsed"))
    runs = {}
    with at(-70):
        runs["early"] = engine.start(flow, tenant="a")
    with at(-60):
        complete(runs["early"], "review", "back")
    with at(0):
        for name in ("quick", "reworked", "late", "ignored"):
            runs[name] = engine.start(flow, tenant="a", variables={"broken": name == "late"})
    with at(2):
        complete(runs["quick"], "review", "yes")
    with at(4):
        complete(runs["reworked"], "review", "back")
    with at(9):
        complete(runs["reworked"], "correct")
    with at(10):
        complete(runs["reworked"], "review", "no")
        engine.cancel(runs["early"])
    with at(27):
        complete(runs["late"], "review", "yes")
        runs["open"] = engine.start(flow, tenant="b")
    with at(30):
        engine.retry(incident(runs["late"]), variables={"broken": False})
    with at(48):
        Worker().drain()
    return runs


def test_the_figures(history):
    found = insight()
    assert (found.started, found.finished) == (5, 5)
    assert found.median == HOUR * 30
    assert found.slow == HOUR * 80
    assert found.late_share == 3 / 6
    assert [part.started for part in found.parts] == [4, 1, 0, 0, 0, 0, 0]
    assert [part.finished for part in found.parts] == [3, 1, 1, 0, 0, 0, 0]
    assert {(e.status, e.end_node): e.count for e in found.endings} == {
        ("completed", "paid"): 2,
        ("completed", "refused"): 1,
        ("completed", "lapsed"): 1,
        ("cancelled", None): 1,
    }
    review, pay, correct = (found.nodes[id] for id in ("review", "pay", "correct"))
    assert (review.visits, review.rework, review.failures) == (6, 1, 0)
    assert review.median_wait == HOUR * 4  # Of 1, 2, 4, 27 and 48.
    assert review.slow_wait == HOUR * 48
    assert (pay.visits, pay.rework, pay.failures) == (2, 0, 1)
    assert pay.median_wait == HOUR * 1.5
    assert (correct.visits, correct.median_wait) == (1, HOUR * 5)


def test_each_figure_leads_to_its_instances(admin_client, history):
    report = admin_client.get(URL).context["report"]

    def names(url):
        found = listed(admin_client, url)
        return {name for name, run in history.items() if run in found}

    started, finished, median, slow, late = (names(url) for *_, url in report.headlines())
    assert started == history.keys() - {"early"}
    assert finished == history.keys() - {"open"}
    assert median == {"late", "ignored", "early"}
    assert slow == {"early"}
    assert late == {"late", "ignored", "open"}
    table = dict(report.table())
    assert names(table["Correct"][0][1]) == {"reworked"}
    assert names(table["=Pay"][3][1]) == {"late"}
    assert names(table["Review"][4][1]) == {"reworked"}
    for chart in (report.throughput(), report.outcomes()):
        bars = re.findall(r'href="([^"]+)"><title>.*?: (\d+) ', chart)
        assert len(bars) >= 4
        assert [len(names(url)) for url, _ in bars] == [int(count) for _, count in bars]


def test_the_heat_map_and_the_file(admin_client, history):
    page = admin_client.get(f"{URL}&heat=failures").text
    assert re.findall(r'heat-(\d)" data-node="(\w+)"', page) == [("4", "pay")]
    text = admin_client.get(f"{URL}&format=csv").content.decode("utf-8-sig")
    rows = {tuple(row[:3]): row[3] for row in csv.reader(text.splitlines())}
    assert rows["period", str(WEEK), "median_seconds"] == "108000.0"
    assert rows["day", "2024-03-05", "started"] == "1"
    assert rows["node", "'=Pay", "failures"] == "1"


def test_a_tenant_sees_its_own_figures(admin_client, client, log_in, history, settings):
    settings.ORCHESTRA = {"TENANT_RESOLVER": lambda request: "b"}
    found = admin_client.get(URL).context["figures"]
    assert (found.started, found.finished, found.nodes["review"].visits) == (1, 0, 1)
    settings.ORCHESTRA = {"TENANT_RESOLVER": lambda request: "c"}
    assert admin_client.get(URL).status_code == 404
    log_in("view_task")
    assert client.get(URL).status_code == 403


def test_a_day_is_one_of_the_current_zone(history, settings):
    settings.TIME_ZONE = "Pacific/Honolulu"  # There the four started on Sunday.
    assert insight().started == 1


def test_forks_joins_and_items_are_one_visit_each(flow):
    each = flow.wait("each", for_each=ForEach("[1, 2]"))
    join = flow.begin.then(flow.wait("fork")).then(flow.wait("a"), each).then(flow.parallel("join"))
    join.then(flow.wait("last"))
    with at(0):
        instance = engine.start(flow)
    steps = [(signal, "fork"), (signal, "a"), (signal_item, 0), (signal_item, 1), (signal, "last")]
    for hour, (answer, where) in enumerate(steps, 1):
        with at(hour):
            answer(instance, where)
    nodes = insight().nodes
    assert {node.visits for node in nodes.values()} == {1}
    hours = {id: node.median_wait / HOUR for id, node in nodes.items()}
    assert hours == {"fork": 1, "a": 1, "each": 3, "join": 2, "last": 1}


def test_many_instances_are_sampled_and_the_page_says_so(admin_client, flow, monkeypatch):
    monkeypatch.setattr(sampling, "MAX_IN_FULL", 200)
    monkeypatch.setattr(sampling, "SIZE", 150)
    monkeypatch.setattr(figures_module, "HISTORIES_IN_A_SAMPLE", 20)
    flow.begin.then(flow.end("e"))
    with at(0):
        for _ in range(300):
            engine.start(flow)
    page = admin_client.get(URL)
    found = page.context["figures"]
    assert "estimates from a random sample" in words(page)
    assert 210 < found.started < 450  # Over five standard errors either way.
    assert found.nodes["e"].visits == found.started
    assert "≈" in page.text


@pytest.mark.parametrize(
    "query", ["first=x", "first=2024-03-05&last=2024-03-04", "first=0001-01-01&last=0001-01-02"]
)
def test_a_period_that_cannot_be_is_refused(admin_client, history, query):
    assert "errorlist" in admin_client.get(f"{ROOT}instance/insight/w/?{query}").text


@pytest.mark.parametrize(("days", "parts"), [(45, 45), (90, 13), (366, 13)])
def test_a_long_period_is_cut_into_weeks_or_months(days, parts):
    period = Period(WEEK.first, WEEK.first + timedelta(days=days - 1))
    found = period.parts()
    assert len(found) == parts
    assert sum((part.last - part.first).days + 1 for part in found) == days


def test_a_wait_is_followed_through_a_migration(admin_client, flow):
    flow.begin.then(flow.wait("old")).then(flow.wait("last"))
    with at(0):
        instance = engine.start(flow)
    renamed = Workflow("w", replace=True)
    renamed.begin.then(renamed.wait("new")).then(renamed.wait("last"))
    with at(3):
        engine.migrate(instance, mapping={"old": "new"})
        signal(instance, "new")
    nodes = insight().nodes
    assert nodes.keys() == {"new", "last"}
    assert nodes["new"].median_wait == HOUR * 3
    assert (nodes["new"].waiting, nodes["last"].waiting) == (0, 1)
    with at(4):
        page = admin_client.get(URL)
    assert dict(re.findall(r'heat-(\d)" data-node="(\w+)"', page.text)) == {"4": "new", "1": "last"}
    assert listed(admin_client, dict(page.context["report"].table())["New"][0][1]) == {instance}
    assert re.search(r"first=2024-02-01&amp;last=2024-02-29[^>]*>Last month", page.text)
