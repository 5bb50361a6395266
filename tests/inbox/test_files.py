"""A file is served by the record of its upload, is never written over, and is never left behind."""

import io
from contextlib import suppress
from datetime import timedelta
from pathlib import Path

import pytest
import time_machine
from django import forms
from django.core.exceptions import ValidationError
from django.core.files.base import ContentFile
from django.core.files.storage import FileSystemStorage, default_storage
from django.core.files.uploadedfile import SimpleUploadedFile
from django.core.management import call_command
from django.utils import timezone

from orchestra import Workflow, engine
from orchestra.definition.catalogue import catalogue
from orchestra.engine.forms.uploads import Uploads
from orchestra.engine.verbs.requests import send_form
from orchestra.models import Event, Instance
from orchestra.models.upload import Upload
from orchestra.workers.sweeps import SWEEPS, runner
from project.expenses.models import Expense
from tests.database import atomic
from tests.factories import ExpenseFactory
from tests.helpers import fresh, signal
from tests.inbox.visiting import as_user

pytestmark = pytest.mark.django_db
commits = pytest.mark.django_db(transaction=True)


class Receipt(forms.Form):
    receipt = forms.FileField(required=False)


class Scans(forms.Form):
    front = forms.FileField()
    back = forms.FileField(required=False)


class Text(forms.Form):
    receipt = forms.CharField()


class OwnReceipt(forms.ModelForm):
    class Meta:
        model = Expense
        fields = ["receipt"]


def upload(content, name="image.jpg"):
    return SimpleUploadedFile(name, content)


def ask(user, **files):
    return send_form(catalogue.find("claim"), user, "", {}, files, "").instance


def claims(*forms_of_tasks, start_form=Receipt, **options):
    flow = Workflow("claim", start_form=start_form, **options)
    last = flow.begin
    for number, form in enumerate(forms_of_tasks):
        last = last.then(flow.task(f"task{number}", form=form))
    last.then(flow.wait("pay"))
    return flow


def answer(request, user, data=None, **files):
    task = request.tasks.open().get()
    engine.complete(task, data=data, files=files, by=user)
    return task


def downloads(request, user):
    """Return the content of each file that any address of a request gives the user."""
    client = as_user(user)
    events = Event.objects.filter(kind__in=["started", "commented", "task_completed"])
    found = []
    for event in [0, *events.order_by("pk").values_list("pk", flat=True)]:
        for number in range(2):
            response = client.get(f"/inbox/requests/{request.pk}/files/{event}/{number}/")
            if response.status_code == 200:
                found.append(b"".join(response.streaming_content))
    return found


@pytest.fixture
def stored(settings):
    """Lists every file and folder in the storage, apart from its top folders."""
    root = Path(settings.MEDIA_ROOT)
    return lambda: sorted(path.name for path in root.glob("*/**/*"))


@pytest.fixture
def payroll():
    return default_storage.save("payroll/2027.csv", ContentFile(b"salaries"))


@pytest.fixture
def _overwriting(settings):
    backend = "django.core.files.storage.FileSystemStorage"
    default = {"BACKEND": backend, "OPTIONS": {"allow_overwrite": True}}
    settings.STORAGES = {**settings.STORAGES, "default": default}


def sweep_after(**delay):
    with time_machine.travel(timezone.now() + timedelta(**delay)):
        assert runner.run(SWEEPS["retention"]).failed == 0


def purge(*arguments):
    call_command("orchestra_purge", "--older-than=PT0S", *arguments, stdout=io.StringIO())


@pytest.mark.parametrize("prefix", ["", "orchestra/../", "orchestra/{task}/../../"])
def test_text_that_names_a_file_of_the_site_does_not_serve_it(owner, payroll, prefix):
    claims(Text)
    request = ask(owner, receipt=upload(b"mine"))
    answer(request, owner, {"receipt": prefix.format(task=request.tasks.get().pk) + payroll})
    assert downloads(request, owner) == [b"mine"]
    assert "/files/0/" not in as_user(owner).get(f"/inbox/requests/{request.pk}/").text


def test_text_that_names_another_requests_file_does_not_serve_it(owner, reviewer):
    claims(Text)
    theirs = ask(reviewer, receipt=upload(b"theirs"))
    request = ask(owner)
    answer(request, owner, {"receipt": theirs.variables["receipt"]})
    assert downloads(request, owner) == []


def test_text_that_names_the_file_of_a_private_answer_does_not_serve_it(owner, reviewer):
    claims(Scans, Text)
    request = ask(owner)
    private = answer(request, reviewer, front=upload(b"private"))
    answer(request, owner, {"receipt": private.data["front"]})
    assert downloads(request, owner) == []
    assert downloads(request, reviewer) == [b"private", b"private"]


def test_a_file_that_replaces_one_of_the_start_form_is_served_to_all(owner, reviewer):
    class Private(Receipt):
        pass

    claims(Private)
    request = ask(owner)
    answer(request, reviewer, receipt=upload(b"better"))
    assert downloads(request, owner) == [b"better"]


def test_a_form_that_starts_from_a_variable_does_not_serve_what_that_names(owner, payroll):
    class Check(Receipt):
        def __init__(self, **options):
            super().__init__(**options, initial=self.task.instance.variables)

    claims(Text, Check)
    request = ask(owner)
    answer(request, owner, {"receipt": payroll})
    answer(request, owner)
    assert downloads(request, owner) == []


def test_a_variable_is_not_taken_for_the_file_of_the_subjects_field(owner, payroll):
    class Purpose(Receipt, forms.ModelForm):
        class Meta:
            model = Expense
            fields = ["purpose"]

    flow = claims(start_form=Purpose, subject=Expense)
    request = engine.start(flow, subject=ExpenseFactory(), variables={"receipt": payroll}, by=owner)
    assert downloads(request, owner) == []


def test_free_text_cannot_name_the_file_of_the_subjects_field(owner, payroll):
    class Typed(Text, OwnReceipt):
        pass

    flow = claims(Typed, start_form=OwnReceipt, subject=Expense)
    request = engine.start(flow, subject=ExpenseFactory(), by=owner)
    with pytest.raises(ValidationError, match="Upload"):
        answer(request, owner, {"receipt": payroll})
    assert downloads(request, owner) == []


@pytest.mark.parametrize("release", ["1.0", "1.1"])
def test_a_file_that_an_earlier_release_stored_is_served(owner, release, monkeypatch):
    def save_as_then(uploads, file):
        name = default_storage.save(f"{uploads._folder}/{file.name}", file)
        uploads._track({"name": name})
        return name

    monkeypatch.setattr(Uploads, "save", save_as_then)
    claims(Receipt)
    request = ask(owner)
    answer(request, owner, receipt=upload(b"old"))
    if release == "1.0":
        Upload.objects.all().delete()
    assert downloads(request, owner) == [b"old", b"old"]


@pytest.mark.parametrize("is_purged", [False, True])
def test_a_successor_serves_the_file_that_it_was_handed(owner, is_purged):
    flow = Workflow("claim", start_form=Receipt)
    flow.begin.then(pay := flow.wait("pay", outcomes=["again", "done"]))
    pay.on("again").then(flow.end("again", continue_as_new=True))
    pay.on("done").then(flow.end("done"))
    first = ask(owner, receipt=upload(b"mine"))
    for _ in range(2):
        signal(Instance.objects.live().get(), "pay", "again")
    if is_purged:
        purge(f"--instance={first.pk}")
    assert downloads(Instance.objects.live().get(), owner) == [b"mine"]


@pytest.mark.usefixtures("_overwriting")
def test_files_of_one_name_in_a_form_or_a_comment_are_all_kept(owner):
    claims(Scans, start_form=Scans)
    request = ask(owner, front=upload(b"1"), back=upload(b"2"))
    answer(request, owner, front=upload(b"3"), back=upload(b"4"))
    engine.comment(request, "", [upload(b"5"), upload(b"6")], by=owner)
    assert downloads(request, owner)[2:] == [b"1", b"2", b"3", b"4", b"5", b"6"]


@pytest.mark.usefixtures("_overwriting")
@pytest.mark.parametrize("name", ["image.jpg", "i" * 86 + ".jpg"], ids=["short", "long"])
def test_a_file_for_the_subject_does_not_replace_that_of_another(owner, name):
    flow = claims(OwnReceipt, subject=Expense)
    expenses = ExpenseFactory.create_batch(2)
    for expense, content in zip(expenses, [b"1", b"2"], strict=True):
        answer(engine.start(flow, subject=expense), owner, receipt=upload(content, name))
    assert [fresh(expense).receipt.read() for expense in expenses] == [b"1", b"2"]


@pytest.mark.usefixtures("_overwriting")
def test_two_files_that_both_find_a_name_free_are_both_kept(owner, monkeypatch):
    flow = claims(OwnReceipt, subject=Expense)
    expenses = ExpenseFactory.create_batch(2)
    # Each asks before the other has arrived.
    monkeypatch.setattr(FileSystemStorage, "exists", lambda storage, name: False)
    for expense, content in zip(expenses, [b"1", b"2"], strict=True):
        answer(engine.start(flow, subject=expense), owner, receipt=upload(content))
    assert [fresh(expense).receipt.read() for expense in expenses] == [b"1", b"2"]


def test_a_file_for_the_subject_keeps_its_name_in_djangos_default_storage(owner):
    expense = ExpenseFactory()
    request = engine.start(claims(OwnReceipt, subject=Expense), subject=expense)
    answer(request, owner, receipt=upload(b"1"))
    assert fresh(expense).receipt.name == "receipts/image.jpg"


def upload_by(way, request, user):
    if way == "start form":
        ask(user, receipt=upload(b"x"))
    elif way == "comment":
        engine.comment(request, "", [upload(b"x")], by=user)
    else:
        answer(request, user, receipt=upload(b"x"))


@pytest.fixture(params=["start form", "comment", "form", "model form"])
def send_a_file(request, owner):
    flow = claims(OwnReceipt if request.param == "model form" else Receipt, subject=Expense)
    if request.param == "start form":
        flow = claims(replace=True)
    subject = {"subject": ExpenseFactory()} if flow.subject else {}
    instance = engine.start(flow, by=owner, **subject)
    return lambda: upload_by(request.param, instance, owner)


@commits
def test_a_file_whose_transaction_rolled_back_is_deleted_a_day_later(send_a_file, stored):
    with suppress(ZeroDivisionError), atomic():
        send_a_file()
        raise ZeroDivisionError
    sweep_after(hours=23)
    assert "image.jpg" in stored()
    sweep_after(hours=25)
    assert stored() == []


@commits
def test_a_file_is_kept_though_the_hooks_of_its_commit_never_ran(send_a_file, stored, monkeypatch):
    monkeypatch.setattr(Uploads, "keep", lambda uploads: None)
    send_a_file()
    sweep_after(hours=25)
    assert "image.jpg" in stored()
    assert "pending" not in stored()


@commits
def test_a_purge_leaves_no_empty_folder(owner, stored, settings):
    settings.ORCHESTRA = {"PURGE_FILES": True}
    claims(Scans)
    request = ask(owner, receipt=upload(b"1"))
    answer(request, owner, front=upload(b"2"), back=upload(b"3"))
    signal(request, "pay")
    purge()
    assert stored() == []


@commits
def test_a_later_purge_deletes_the_files_that_an_earlier_one_left(owner, stored, settings):
    claims()
    signal(ask(owner, receipt=upload(b"1")), "pay")
    purge()
    assert "image.jpg" in stored()
    settings.ORCHESTRA = {"PURGE_FILES": True}
    purge()
    assert stored() == []
