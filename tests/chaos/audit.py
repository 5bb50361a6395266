"""What must be true when a run is over."""

from collections import Counter
from datetime import timedelta

from django.conf import settings
from django.db.models import Count, Exists, F, OuterRef, Q, Sum

from orchestra.models import Event, Incident, Instance, Message, Resource, Token
from orchestra.reading.health import doctor
from project.expenses.models import Expense
from project.orders.models import Line, Product
from tests.chaos.errands import ROUNDS
from tests.chaos.models import Booking, Entry, Outage, Reading, Stride
from tests.chaos.people import STOCK

RUN_SEVERAL_TIMES = {"bill", "read seat", "far"}  # In one instance.


def findings(expected):
    roots = Instance.objects.filter(parent=None, predecessor=None)
    inline, jobs = Entry.objects.filter(background=False), Entry.objects.filter(background=True)
    completions = list(
        Event.objects.filter(kind="step_completed")
        .exclude(node__in=["car", "errand"])  # They keep no ledger.
        .values_list("instance", "node", "data")
    )
    written = Counter(inline.values_list("instance", "node"))
    background = set(jobs.values_list("node", flat=True))
    recorded = Counter((id, node) for id, node, data in completions if node not in background)
    variables = dict(Instance.objects.values_list("id", "variables"))
    taken = STOCK * Product.objects.count() - Product.objects.aggregate(left=Sum("stock"))["left"]
    unfulfilled = (
        roots.filter(workflow="fulfilment")
        .exclude(status="completed")
        .values_list("subject_id", flat=True)
    )
    booked = set(Booking.objects.filter(undone=False).values_list("instance", "what"))
    refunds = Booking.objects.filter(undone=True).values_list("instance", "what", "key").distinct()
    undone = Counter((id, what) for id, what, key in refunds)
    return {
        "instances lost": expected - roots.count(),
        "instances stuck": Instance.objects.live().count(),
        "inline effects twice": inline.values("key")
        .annotate(n=Count("pk"))
        .filter(n__gt=1)
        .count(),
        "inline effects apart from their transition": (
            (written - recorded) + (recorded - written)
        ).total(),
        "steps run twice on one lease": jobs.values("key", "fence")
        .annotate(n=Count("pk"))
        .filter(n__gt=1)
        .count(),
        "results taken from a lapsed lease": sum(
            variables[id].get(f"attempt:{node}") != data["attempt"]
            for id, node, data in completions
            if node in background - RUN_SEVERAL_TIMES
        ),
        "expenses paid twice": Expense.objects.annotate(n=Count("transfers"))
        .filter(n__gt=1)
        .count(),
        "stock unaccounted for": abs(taken - Line.objects.filter(reserved=True).count()),
        "stock kept by unfulfilled orders": Line.objects.filter(
            reserved=True, order__in=[int(id) for id in unfulfilled]
        ).count(),
        "resources leaked": Resource.objects.unreleased().count()
        + len(list(settings.SCRATCH_ROOT.glob("*"))),
        "bookings never undone": len(booked - undone.keys()),
        "bookings undone twice": sum(count > 1 for count in undone.values()),
        "trips given another function": Instance.objects.filter(end_node="expired").count(),
        "deployment incidents": Incident.objects.filter(kind="deployment").count(),
        "lane or limit overruns": Entry.objects.filter(crowd__gt=2).count(),
        "jobs leased in a pause": sum(map(leases_during, Outage.objects.all())),
        "doctor's errors": len(list(doctor.errors("default"))),
        **data_findings(),
        **function_findings(),
    }


def leases_during(outage):
    # A fetch that began just before the pause may still take its leases.
    span = (outage.start + timedelta(seconds=1), outage.end)
    held = Entry.objects.filter(**{outage.kind: outage.name}, undoes=False)
    return held.filter(leased_at__range=span).count()


def data_findings():
    cars = Booking.objects.filter(what="car")
    later_bookings = cars.filter(instance=OuterRef("instance"), undone=False, pk__gt=OuterRef("pk"))
    bills = set(Reading.objects.filter(given="").values_list("key", "read"))
    billed = Counter(plan for _, plan in bills)
    received = Message.objects.filter(
        name="change of plan", instance__status__in=["continued", "completed"]
    )
    return {
        "undos before their booking": cars.filter(Exists(later_bookings), undone=True).count(),
        "items that read another's, or children that shared a place": Reading.objects.exclude(
            Q(given="") | Q(given=F("read"))
        ).count(),
        "retries that read another message": len(bills) - len(dict(bills)),
        "messages read by two handlers": sum(count > 1 for count in billed.values()),
        "messages taken and not handled": sum(
            variables["plan"] not in billed
            for variables in received.values_list("variables", flat=True)
        ),
    }


def function_findings():
    errands = Instance.objects.filter(workflow="errand")
    keys = Counter(row[:2] for row in set(Stride.objects.values_list("instance", "name", "key")))
    owing = errands.filter(Q(status="completed") | Q(cleanup_outcome="completed"))
    owing = owing.values_list("pk", flat=True)
    strides = [[f"far {number}", f"near {number}"] for number in range(ROUNDS)]
    return {
        "calls made twice": sum(count > 1 for count in keys.values()),
        "functions that never tidied up": sum((id, "tidied") not in keys for id in owing),
        "functions with a wrong result": sum(
            errand.variables["strides"] != strides for errand in errands.filter(status="completed")
        ),
    }


def figures():
    errands = Instance.objects.filter(workflow="errand")
    return {
        "endings": dict(Counter(Instance.objects.values_list("status", flat=True))),
        "pauses": Outage.objects.count(),
        "errands": dict(Counter(errand.verdict for errand in errands)),
        "values read": Reading.objects.count(),
        "attempts past their timeout": Token.objects.filter(memo__has_key="overrun_of").count(),
        "step runs": Entry.objects.count(),
        "failed attempts": Event.objects.filter(kind="step_failed").count(),
        "jobs left for newer code": Event.objects.filter(
            kind="step_postponed", data__message__icontains="newer code"
        ).count(),
        "incidents": Event.objects.filter(kind="incident_opened").count(),
    }
