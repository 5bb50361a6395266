"""Purchases at every stage, one of them with a question that awaits its answer."""

from decimal import Decimal

from django.core.files.base import ContentFile
from django.utils.text import slugify

from orchestra import engine
from orchestra.models import Instance
from project.demo import people
from project.demo.stage import Say, ago, tell, work
from project.purchasing.models import ApprovalLevel, Purchase, Supplier

Line = tuple[str, int, str]


def seed() -> None:
    for total, role in ((0, ""), (1_000, "finance"), (10_000, "director-1")):
        approver = people.get(role) if role else None
        ApprovalLevel.objects.get_or_create(from_total=total, defaults={"approver": approver})
    for name in ("Hardware Wholesale", "Office Supplies", "Print Shop"):
        email = f"{name.split()[0].lower()}@example.com"
        Supplier.objects.get_or_create(name=name, defaults={"email": email})


def _ask(role: str, title: str, supplier: str, reason: str, *lines: Line) -> Instance:
    requester = people.get(role)
    purchase = Purchase.objects.create(
        requester=requester,
        title=title,
        supplier=Supplier.objects.get(name__startswith=supplier),
        reason=reason,
        quote=ContentFile(f"A quote for: {title}\n".encode(), f"{slugify(title)}.txt"),
    )
    instance = engine.start("purchase", subject=purchase, by=requester)
    rows = [{"item": item, "quantity": n, "price": Decimal(price)} for item, n, price in lines]
    engine.complete(instance.tasks.get(), data={"lines": rows}, by=requester)
    return instance


def _decide(instance: Instance, outcome: str, comment: str = "") -> None:
    task = instance.tasks.open().get()
    engine.complete(task, outcome, data={"comment": comment}, by=task.assignee)


def play(say: Say) -> None:
    say("Purchasing")
    seed()
    with ago(days=9):
        chairs = _ask("designer", "Chairs", "Office", "Two are broken.", ("Chair", 2, "289.00"))
        _decide(chairs, "approve")
        work()
    with ago(days=8):
        engine.signal(chairs.tokens.live().get(node="confirm"), "accept")
        late = _ask("seller", "Brochures", "Print", "For the fair.", ("Brochure", 500, "1.40"))
    tell(say, chairs, "a manager approves it, and the supplier accepts")
    work()
    tell(say, late, "it lies for two working days, and goes to the approver's manager")

    with ago(hours=26):
        screens = _ask(
            "employee",
            "Screens for the new team room",
            "Hardware",
            "Three people move in next month, and the room has none.",
            ("Monitor, 27 inch", 4, "349.00"),
            ("Monitor arm", 4, "79.50"),
        )
    with ago(hours=22):
        _decide(screens, "send_back", "Only three people move in. Do you need four?")
    with ago(hours=21):
        purchase = Purchase.objects.get(pk=screens.subject_id)
        same = {
            "title": purchase.title,
            "supplier": purchase.supplier_id,
            "reason": purchase.reason,
        }
        engine.complete(screens.tasks.open().get(), data=same, by=purchase.requester)
        fewer = [{"id": line.pk, "quantity": 3} for line in purchase.lines.all()]
        engine.complete(screens.tasks.open().get(), data={"lines": fewer}, by=purchase.requester)
    with ago(hours=3):
        _decide(screens, "approve", "Thanks, that is right now.")
    with ago(hours=1):
        question = "Does the price include delivery?"
        engine.comment(screens.tasks.open().get(), question, by=people.get("finance"))
    tell(say, screens, "it is sent back, corrected and approved, and finance has a question")

    with ago(hours=5):
        _ask("tester", "Test phones", "Hardware", "Ours are too old.", ("Phone", 3, "420.00"))
        _ask("support", "Headsets", "Office", "For calls.", ("Headset", 4, "64.90"))
        keyboard = _ask("employee", "Keyboard", "Hardware", "", ("Split keyboard", 1, "310.00"))
    with ago(hours=2):
        _decide(keyboard, "send_back", "Please say why a standard one will not do.")
