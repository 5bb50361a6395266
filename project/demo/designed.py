"""Workflows that exist only as designs: a leave request in two releases, and a small purchase."""

from datetime import timedelta
from io import StringIO
from pathlib import Path

from django.core.management import call_command
from django.utils import timezone

from orchestra import engine
from orchestra.models import Design, Instance
from project.demo import people
from project.demo.stage import Say, ago, tell, work
from project.purchasing.models import Purchase, Supplier

FILES = Path(__file__).parent / "designs"


def play(say: Say) -> None:
    say("Designed in the admin")
    # On a later run, what was changed in the editor stays.
    if not Design.objects.filter(name="leave").exists():
        with ago(days=20):
            publish("leave-1.json")
            publish("small-purchase.json")
        with ago(days=2):
            earlier = ask_for_leave("designer", days=15)
        publish("leave-2.json")
        tell(say, earlier, "began on release 1, and stays on it")
    later = ask_for_leave("employee", days=15)
    approve(later, "manager")
    tell(say, later, "release 2 also asks a director about long leave")

    requester = people.get("tester")
    supplier = Supplier.objects.earliest("pk")
    bought = Purchase.objects.create(requester=requester, title="A test phone", supplier=supplier)
    purchase = engine.start(
        "small-purchase", subject=bought, by=requester, variables={"price": 180}
    )
    approve(purchase, "manager")
    work()
    tell(say, purchase, "a design runs the steps of the site's toolbox")


def publish(file: str) -> None:
    call_command("orchestra_design", "import", FILES / file, "--publish", stdout=StringIO())


def ask_for_leave(role: str, days: int) -> Instance:
    first_day = timezone.localdate() + timedelta(weeks=6)
    answers = {"kind": "holiday", "first_day": first_day.isoformat(), "days": days}
    return engine.start("leave", by=people.get(role), variables=answers)


def approve(instance: Instance, role: str) -> None:
    engine.complete(instance.tasks.open().get(), "approve", by=people.get(role))
