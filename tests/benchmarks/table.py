"""The main table: orchestra's real worker and verbs against their peers, which take turns."""

import secrets
import sys
from functools import partial
from importlib import import_module
from statistics import median

from django.contrib.auth.models import Group, User
from django.db import connection, transaction
from django.db.models import Min

from orchestra import engine
from orchestra.models import Event, Instance, Token
from tests.benchmarks import inline
from tests.benchmarks.databases import empty, refill, tables_of
from tests.benchmarks.draining import INSTANCES, drain, worker
from tests.benchmarks.measuring import heading, row, seconds, traffic

SLOTS = 16
ENGINES = ["orchestra", "Oban", "PgQueuer", "DBOS", "Viewflow"]
PLAIN = ("backlog", "orchestra")

# Each row's name, its title, and the measurements that it is held against.
ROWS = {
    "backlog": (
        "A backlog of {count:,} one-step instances, 16 slots: jobs a second",
        [("backlog", "Oban"), ("backlog", "PgQueuer"), ("backlog", "DBOS")],
    ),
    "timers": ("{count:,} due timers: a second", [("backlog", "Oban")]),
    "items": ("A for-each of {count:,} background items: a second", [("backlog", "Oban")]),
    "chains": (
        "{chains:,} chains of ten steps, default settings: steps a second",
        [("chains", "DBOS")],
    ),
    "chains16": ("The same with 16 slots", [("chains16", "DBOS")]),
    "functions": (
        "{chains:,} functions of ten calls, default settings: calls a second",
        [("chains", "DBOS")],
    ),
    "functions16": ("The same with 16 slots", [("chains16", "DBOS")]),
    "signal": ("Step, wait, signal, gateway, step: instances a second", [("signal", "Viewflow")]),
    "statements": ("A task with a group and a timeout, started and completed", []),
    "tenants": ("The backlog with 50 tenants", [PLAIN]),
    "limit": ("The backlog with a limit of 16 at once", [PLAIN]),
    "variables": ("The backlog with 10 KB of variables", [PLAIN]),
    "then-inline": ("The backlog with an inline step after the job", [PLAIN]),
    "each-inline": (
        "An inline for-each of {many:,}, against one of {few:,}: ms",
        [("each-inline-few", "orchestra")],
    ),
}


def peer(name):
    return import_module(f"tests.benchmarks.with_{name.lower()}")


def start(workflow, count, arguments=lambda n: {}):
    with transaction.atomic():
        for n in range(count):
            engine.start(workflow, **arguments(n))


def assert_events(kind, expected):
    found = Event.objects.filter(kind=kind).count()
    assert found == expected, f"There are {found} {kind} events, not {expected}."


def assert_results(count):
    assert Instance.objects.get().variables["results"] == list(range(count))


class Measurements:
    """Each method measures once, from emptied tables, and returns a figure for the table."""

    def __init__(self, options):
        self.count = options.count
        self.chains = max(1, self.count // 50)
        self.few, self.many = self.count // 5, self.count * 2
        self.folder = options.profile
        self.tables = tables_of("orchestra")

    def all(self):
        tenant = lambda n: {"tenant": f"tenant {n % 50}"}  # noqa: E731
        noise = lambda n: {"variables": {"text": secrets.token_urlsafe(7680)}}  # noqa: E731
        return {
            PLAIN: partial(self.backlog, "backlog", "one"),
            **{("backlog", name): partial(self.queue, name) for name in ENGINES[1:4]},
            ("timers", "orchestra"): self.timers,
            ("items", "orchestra"): self.items,
            ("tenants", "orchestra"): partial(self.backlog, "tenants", "one", tenant),
            ("limit", "orchestra"): partial(self.backlog, "limit", "limited"),
            ("variables", "orchestra"): partial(self.backlog, "variables", "one", noise),
            ("then-inline", "orchestra"): partial(self.backlog, "then-inline", "mixed", steps=2),
            ("chains", "orchestra"): partial(self.our_chains, "chains", None),
            ("chains", "DBOS"): partial(self.dbos_chains, 1),
            ("functions", "orchestra"): partial(self.our_functions, "functions", None),
            ("chains16", "orchestra"): partial(self.our_chains, "chains16", SLOTS),
            ("chains16", "DBOS"): partial(self.dbos_chains, SLOTS),
            ("functions16", "orchestra"): partial(self.our_functions, "functions16", SLOTS),
            ("signal", "orchestra"): partial(self.signal, "orchestra"),
            ("signal", "Viewflow"): partial(self.signal, "Viewflow"),
            ("statements", "orchestra"): self.statements,
            ("each-inline", "orchestra"): partial(self.each_inline, self.many),
            ("each-inline-few", "orchestra"): partial(self.each_inline, self.few),
        }

    def drain(self, name, instances, slots=SLOTS, began=None):
        profile = self.folder and self.folder / f"{name}.txt"
        return drain(worker(slots), INSTANCES, instances, began=began, profile=profile)

    def backlog(self, name, workflow, arguments=lambda n: {}, steps=1):
        refill(name, self.tables, lambda: start(workflow, self.count, arguments))
        taken = self.drain(name, self.count)
        assert_events("step_completed", steps * self.count)
        return self.count / taken

    def queue(self, name):
        module = peer(name)
        module.refill(self.count)
        return self.count / drain(["-m", module.__name__, SLOTS], module.BACKLOG, self.count)

    def timers(self):
        refill("timers", self.tables, lambda: start("timer", self.count))
        fired = Event.objects.filter(kind="timer_fired")
        taken = self.drain("timers", self.count, began=lambda: fired.aggregate(t=Min("at"))["t"])
        assert_events("timer_fired", self.count)
        return self.count / taken

    def items(self):
        refill("items", self.tables, lambda: engine.start("each1", variables={"n": self.count}))
        taken = self.drain("items", 1)
        assert_results(self.count)
        return self.count / taken

    def our_chains(self, name, slots, begin=lambda: engine.start("background"), events=10):
        begin()  # The first start stores the workflow's version.
        empty(self.tables)
        taken = seconds(lambda: [begin() for _ in range(self.chains)])
        taken += self.drain(name, self.chains, slots)
        assert_events("step_completed", events * self.chains)
        return 10 * self.chains / taken

    def our_functions(self, name, slots):
        begin = partial(engine.start, "function", variables={"calls": 10})
        return self.our_chains(name, slots, begin, events=11)  # The function has one of its own.

    def dbos_chains(self, slots):
        return 10 * self.chains / peer("DBOS").chains(self.chains, slots)

    def signal(self, name):
        work = inline.work(name, "signal")
        work()
        empty(tables_of(name.lower()))
        return 1000 / median(inline.timed(work) for _ in range(self.chains))

    def statements(self):
        empty(self.tables)
        manager, _ = User.objects.get_or_create(username="approver")
        manager.groups.add(Group.objects.get_or_create(name="managers")[0])
        for _ in range(10):  # The last counts, when caches are full and statements prepared.
            started = traffic(lambda: engine.start("approval"))
            task = Instance.objects.live().get().tasks.get()
            completed = traffic(partial(engine.complete, task, data={"ok": True}, by=manager))
        assert Instance.objects.filter(status="completed", end_node="done").count() == 10
        text = f"{started[0] + completed[0]} statements ({started[0]} + {completed[0]})"
        if started[1]:
            text += f", in {started[1] + completed[1]} round trips with BEGIN and COMMIT"
        return text

    def each_inline(self, count):
        engine.start("each0", variables={"n": 1})
        empty(self.tables)
        taken = seconds(lambda: engine.start("each0", variables={"n": count}))
        if Instance.objects.live().exists():
            # A worker takes over what one turn may not visit. It reads those items before it runs
            # any, so its time counts from its first lease.
            leased = lambda: Token.objects.aggregate(t=Min("claimed_at"))["t"]  # noqa: E731
            taken += self.drain("each-inline", 1, slots=None, began=leased)
        assert_results(count)
        return taken * 1000


def chosen(only):
    """Return the rows to print, each with the measurements that it is held against."""
    names = {name.lower() for name in only}
    if unknown := names - {*ROWS, *map(str.lower, ENGINES)}:
        sys.exit(f"--only takes {', '.join([*ROWS, *ENGINES])}, not {', '.join(unknown)}.")
    engines = [name for name in ENGINES if name.lower() in names] or ENGINES
    peers = engines if connection.vendor == "postgresql" else []
    return {
        name: [key for key in ROWS[name][1] if key[1] in ("orchestra", *peers)]
        for name in [name for name in ROWS if name in names] or ROWS
    }


def run(options):
    rows, measurements = chosen(options.only), Measurements(options)
    needed = {key for name, others in rows.items() for key in [(name, "orchestra"), *others]}
    ways = {key: way for key, way in measurements.all().items() if key in needed}
    figures = {key: [] for key in ways}
    for number in range(1, options.rounds + 1):
        for key, way in ways.items():
            print(f"Round {number}: {', '.join(key)}", file=sys.stderr)
            figures[key].append(way())
    heading("Work", "orchestra", "Lowest", "Highest", "Against", "Its figure", "Ratio")
    for name, others in rows.items():
        title, ours = ROWS[name][0].format_map(vars(measurements)), figures[name, "orchestra"]
        if name == "statements":
            row(title, ours[-1], *[None] * 5)
            continue
        cells = [title, median(ours), min(ours), max(ours)]
        if not others:
            row(*cells, *[None] * 3)
        for key in others:
            ratio = median(a / b for a, b in zip(ours, figures[key], strict=True))
            against = {PLAIN: "The plain backlog"}.get(key, key[1].replace("orchestra", "The few"))
            row(*cells, against, median(figures[key]), ratio)
            cells = [None] * 4
