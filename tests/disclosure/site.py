"""A site with two tenants, in which every value that someone must not see has a mark."""

import re
from dataclasses import dataclass

from django import forms
from django.contrib.auth.models import Permission
from django.core.files.base import ContentFile
from django.core.files.storage import default_storage
from django.core.files.uploadedfile import SimpleUploadedFile
from django.utils import timezone

from orchestra import Lane, Retry, Workflow, engine
from orchestra.definition.catalogue import catalogue
from orchestra.engine.verbs.requests import send_form
from orchestra.inbox import remind
from orchestra.models import Instance, Message
from orchestra.models.batch import Batch
from orchestra.models.notice import PendingNotice
from orchestra.store import news, notices
from orchestra.store.workers import Registration
from tests.admin.console import repair_url
from tests.boxes import taking
from tests.database import ALIAS
from tests.disclosure import designs
from tests.factories import User, people
from tests.helpers import DAY, incident, token_at
from tests.inbox.visiting import as_user

SECRET = "marked_secret"  # In a field of the start form, and in a message.
TITLE = "marked_title"  # In another field of the start form.
COMMENT = "marked_comment"
RECEIPT = "marked_receipt"  # The content of the start form's file.
VERDICT = "marked_verdict"  # The answer to a task that is not shared.
REPORT = "marked_report"  # The content of that task's file.
DRAFT = "marked_draft"
NEIGHBOURS = "marked_neighbours"  # The title of another request in the same tenant.
NEIGHBOURS_FILE = "marked_neighboursfile"
FOREIGN = "marked_foreign"  # The title, the key and the file of another tenant's request.
PAYROLL = "marked_payroll"  # A file in the site's storage that no request has.

SETTINGS = {
    "EMAIL": True,
    "SITE_URL": "https://example.com",
    "TENANT_RESOLVER": lambda request: getattr(request.user, "last_name", None),
    "TENANT_USERS": lambda tenant: User.objects.filter(last_name=tenant),
}


def marks_in(text):
    return set(re.findall(r"marked_[a-z]+", str(text)))


class Claim(forms.Form):
    title = forms.CharField()
    api_token = forms.CharField()
    receipt = forms.FileField(required=False)
    invoice = forms.FileField(required=False)
    photo = forms.FileField(required=False)


class Assessment(forms.Form):
    verdict = forms.CharField()
    report = forms.FileField()


class Paths(forms.Form):
    """Text fields with the names of the start form's file fields."""

    receipt = forms.CharField()
    invoice = forms.CharField()
    photo = forms.CharField()


class Review(forms.Form):
    remark = forms.CharField(required=False)


def starter(ctx):
    return [ctx.instance.started_by]


def define(box):
    flow = Workflow("claim", start_form=Claim, withdrawable=True, lane=Lane(9, key="api_token"))

    @flow.step(background=True, retry=Retry(1))
    def pay(ctx):
        raise RuntimeError(f"The bank refused {ctx.variables['api_token']}.")

    description = "Review ${title}, with ${api_token}."
    review = flow.task("review", groups=["managers"], form=Review, description=description)
    review.every(DAY).then(flow.step(remind, background=True))
    flow.begin.then(flow.task("assess", groups=["assessors"], form=Assessment)).then(
        flow.task("name", users=starter, form=Paths)
    ).then(
        review,
        flow.task("correct", users=starter, form=Claim),
        flow.wait("confirm"),
        flow.external("print", topic="print", inputs={"title": "title"}),
        taking(flow, box, "box"),
        pay,
    )


def upload(content):
    return SimpleUploadedFile("file.txt", content.encode())


def ask(user, title, receipt):
    data = {"title": title, "api_token": SECRET}
    files = {"receipt": upload(receipt)}
    return send_form(catalogue.find("claim"), user, user.last_name, data, files, "").instance


def hire():
    """Make each kind of user, by name. A last name is a tenant."""
    views = Permission.objects.filter(codename__startswith="view_").values_list("codename")
    staff = {"is_staff": True}
    kinds = {
        "requester neighbour deputy former_deputy": {},
        "assessor": {"groups": ["assessors"]},
        "reviewer candidate former_candidate deactivated emigrant": {"groups": ["managers"]},
        "staff": staff,
        "retrier": staff | {"permissions": ["view_incident", "retry_incident"]},
        "viewer": staff | {"permissions": [codename for (codename,) in views]},
        "superuser": staff | {"is_superuser": True},
        "author": staff | {"permissions": ["add_design", "change_design", "delete_design"]},
        "publisher": staff | {"permissions": ["publish_design"]},
        designs.STRANGER: {"last_name": "theirs"},
        "service": {"permissions": ["work_external_token"]},
        "foreigner": staff
        | {"is_superuser": True, "groups": ["managers", "assessors"], "last_name": "theirs"},
    }
    users = {}
    for names, options in kinds.items():
        made = people(names, **{"last_name": "ours", **options})
        users |= zip(names.split(), made, strict=True)
    return users


@dataclass
class Site:
    users: dict
    request: Instance
    message: Message
    batch: Batch
    link: str
    notice: PendingNotice
    designs: dict


def build(workflows, box):
    users = hire()
    requester, reviewer, foreigner = users["requester"], users["reviewer"], users["foreigner"]
    define(box)
    ask(foreigner, FOREIGN, FOREIGN)
    engine.send("unheard", key=FOREIGN, tenant="theirs")
    neighbours = ask(users["neighbour"], NEIGHBOURS, NEIGHBOURS_FILE)
    message = engine.send("unheard", variables={"api_token": SECRET}, tenant="ours")
    engine.delegate(reviewer, users["former_deputy"], by=reviewer)
    engine.delegate(reviewer, users["deputy"], by=reviewer)
    users["former_candidate"].groups.clear()
    User.objects.filter(pk=users["deactivated"].pk).update(is_active=False)
    User.objects.filter(pk=users["emigrant"].pk).update(last_name="elsewhere")

    request = ask(requester, TITLE, RECEIPT)
    workflows.drain()
    assessment = request.tasks.get()
    answers = {"data": {"verdict": VERDICT}, "files": {"report": upload(REPORT)}}
    engine.complete(assessment, **answers, by=users["assessor"])
    paths = {
        "receipt": neighbours.variables["receipt"],
        "invoice": default_storage.save("payroll/2027.csv", ContentFile(PAYROLL.encode())),
        "photo": assessment.data["report"],
    }
    engine.complete(request.tasks.open().get(), data=paths, by=requester)
    workflows.drain()
    review = request.tasks.get(node="review")
    engine.claim(review, by=reviewer)
    engine.save_draft(review, {"remark": DRAFT}, by=reviewer)
    engine.comment(request, COMMENT, by=requester)
    as_user(users["superuser"]).post(repair_url(incident(request), "retry"), {"confirmed": "yes"})
    workflows.advance(DAY)
    Registration([FOREIGN], 1, drain=False).write(ALIAS, [])
    engine.pause(workflow="claim", reason=FOREIGN)
    link = engine.link(token_at(request, "confirm"))
    notice, designed = fail_to_notify(foreigner), designs.build(users, FOREIGN)
    return Site(users, request, message, Batch.objects.get(), link, notice, designed)


def fail_to_notify(foreigner):
    """Leave a notice of another tenant's, whose error is marked."""
    about = {"instance_id": Instance.objects.get(started_by=foreigner).pk, "notifier": FOREIGN}
    row = news.row(PendingNotice.Kind.COMMENT, timezone.now(), error=FOREIGN, attempts=3, **about)
    notices.add(ALIAS, row)
    return PendingNotice.objects.get(pk=row["id"])
