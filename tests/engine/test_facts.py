"""What a workflow's facts are, and how an answer is tied to those that were shown."""

import hashlib
from datetime import UTC, datetime
from decimal import Decimal
from pathlib import Path

import pytest
from django import forms
from django.core import signing
from django.core.exceptions import PermissionDenied
from django.core.files.base import ContentFile
from django.http import QueryDict
from django.utils import timezone, translation

from orchestra import Lane, Workflow, engine
from orchestra.core.values.masking import MASK
from orchestra.definition.catalogue import catalogue
from orchestra.engine.verbs import links
from orchestra.exceptions import Changed, Conflict, InvalidInput
from orchestra.reading.health import handlers
from orchestra.reading.narration import timeline
from orchestra.words import in_words
from tests.contracts import ContractForm, approval_of, edit, start
from tests.database import ALIAS
from tests.factories import people
from tests.helpers import (
    complete,
    events,
    fresh,
    incident,
    status,
    tasks_of,
    token_at,
    waiting,
    writes_nothing,
)
from tests.testapp.models import Contract, Memo, Note

pytestmark = pytest.mark.django_db


def reviewed(task_options=None, **options):
    flow = Workflow("contract", subject=Contract, replace=True, **options)
    flow.begin.then(flow.task("review", **task_options or {})).then(flow.wait("later"))
    return flow


def answer(task, revision=None, **options):
    engine.complete(task, revision=revision, by=engine.SYSTEM, **options)


def contents_of(revision):
    return str(signing.Signer(salt="orchestra.revision").unsign_object(revision))


def test_a_start_form_and_an_approval_refuse_a_stale_answer(user, manager):
    approval_of([manager], start_form=ContractForm)
    instance = start(user)
    [task] = tasks_of(manager)
    shown = task.revision
    edit(instance.subject, amount=60_000)
    with writes_nothing(), pytest.raises(Changed) as refusal:
        engine.complete(task, "approve", revision=shown, by=manager)
    assert [change[:3] for change in refusal.value.changes] == [
        ("Amount", *map(words, (600, 60_000)))
    ]
    engine.complete(task, "approve", revision=task.revision, by=manager)
    assert fresh(instance).variables["paid"] == 60_000


def words(amount):
    return in_words(Decimal(amount).quantize(Decimal("0.001")))


def test_code_that_passes_no_revision_decides_on_the_present_values():
    reviewed(facts=["amount"])
    instance = start()
    edit(instance.subject, amount=7)
    complete(instance, "review")
    assert instance.tasks.get().seen == {"amount": 7}


def test_an_answer_keeps_each_kind_of_fact_in_its_type():
    names = ["amount", "kind", "supplier", "supplier__text", "tags", "pdf", "gross", "signed_at"]
    reviewed({"label": "Check", "description": "Is ${facts.kind} right?"}, facts=names)
    supplier = Note.objects.create(text="Acme")
    signed_at = datetime(2030, 1, 2, 3, 4, 5, 6, UTC)
    pdf = ContentFile(b"terms", "terms.pdf")
    instance = start(kind="nda", supplier=supplier, pdf=pdf, signed_at=signed_at)
    instance.subject.tags.add(supplier)
    complete(instance, "review")
    edit(instance.subject, amount=1, kind="buy")
    seen = instance.tasks.get().seen
    assert seen == {
        "amount": Decimal(600),
        "kind": "nda",
        "supplier": supplier.pk,
        "supplier__text": "Acme",
        "tags": [supplier.pk],
        "pdf": hashlib.sha256(b"terms").hexdigest(),
        "gross": Decimal(1200),
        "signed_at": signed_at,
    }
    assert (seen.subject, seen.label, seen.description) == (
        "A contract",
        "Check",
        "Is Secrecy right?",
    )
    [event] = events(instance, "task_completed")
    labels = [fact["label"] for fact in event.data["seen"]["facts"]]
    assert {"Supplier text", "Amount with tax"} < set(labels)


def test_only_facts_are_stored():
    reviewed(start_form=ContractForm)
    instance = start(risk=987_654)
    complete(instance, "review")
    assert "987654" not in str([instance.tasks.get().seen_record, fresh(instance).memo])


@pytest.mark.parametrize(
    "change",
    [
        lambda contract: edit(contract, terms="Other"),
        lambda contract: edit(contract, supplier=None),
        lambda contract: Note.objects.update(text="Renamed"),
        lambda contract: contract.tags.add(contract.supplier),
        lambda contract: Path(contract.pdf.path).write_bytes(b"other terms"),
    ],
    ids=["field", "relation", "path", "many", "file under the same name"],
)
def test_a_change_of_any_fact_makes_a_revision_stale(change):
    reviewed(facts=["terms", "supplier", "supplier__text", "tags", "pdf"])
    instance = start(supplier=Note.objects.create(text="Acme"), pdf=ContentFile(b"terms", "t.pdf"))
    task = instance.tasks.get()
    shown = task.revision
    change(instance.subject)
    with pytest.raises(Changed):
        answer(task, shown)


def test_what_is_not_shown_makes_no_revision_stale():
    reviewed(facts=["amount"], private_facts=["risk"])
    instance = start(risk=987_654)
    task = instance.tasks.get()
    shown = task.revision
    assert "risk" not in contents_of(shown)
    edit(instance.subject, terms="Other", risk=1, amount=Decimal("600.0"))
    answer(task, shown)
    assert task.seen == {"amount": 600, "risk": 1}


def test_the_subjects_text_and_the_descriptions_variables_are_part_of_a_revision():
    flow = Workflow("w", subject=Memo, variables={"sum": 1, "other": 1})
    flow.begin.then(flow.task("review", description="Pay ${sum}?"))
    instance = engine.start("w", subject=Memo.objects.create(text="Rent"))
    task = instance.tasks.get()
    shown = task.revision
    engine.set_variables(instance, {"other": 2})
    Note.objects.update(text="Yacht")
    with pytest.raises(Changed, match="Title"):
        answer(task, shown)
    shown = task.revision
    engine.set_variables(instance, {"sum": 2})
    with pytest.raises(Changed, match="Description"):
        answer(task, shown)


def test_the_fields_of_a_plain_start_form_are_variables():
    class Ask(forms.Form):
        days = forms.IntegerField()

        def __init__(self, **options):
            super().__init__(**options)
            self.fields["why"] = forms.CharField()

    flow = Workflow("w", start_form=Ask)
    flow.begin.then(flow.task("review"))
    instance = engine.start("w", variables={"days": 2, "why": "Rest", "other": 1})
    task = instance.tasks.get()
    shown = task.revision
    engine.set_variables(instance, {"why": "Travel"})
    with pytest.raises(Changed, match="Why"):
        answer(task, shown)
    answer(task, task.revision, data={"days": 3})
    assert task.seen == {"days": 3, "why": "Travel"}


def test_a_revision_does_not_depend_on_the_readers_language_or_zone():
    reviewed({"description": "By ${facts.signed_at}"}, facts=["amount", "signed_at", "kind"])
    task = start(signed_at=timezone.now(), kind="nda").tasks.get()
    with translation.override("de"), timezone.override("Asia/Tokyo"):
        shown = task.revision
    answer(task, shown)
    assert task.status == "completed"


def test_a_secret_is_compared_and_never_shown(manager):
    reviewed({"users": [manager]}, facts=["api_key"])
    instance = start(api_key="hunter2")
    task = instance.tasks.get()
    shown = task.revision
    edit(instance.subject, api_key="hunter3")
    with pytest.raises(Changed) as refusal:
        answer(task, shown)
    answer(task)
    history = [event.data for event in instance.events.all()]
    assert "hunter" not in str([contents_of(shown), refusal.value.changes, history])
    assert events(instance, "task_completed")[0].data["seen"]["facts"][0]["value"] == MASK
    assert task.seen == {"api_key": "hunter3"}


def test_a_task_that_anyone_may_open_has_no_fact_in_its_revision():
    reviewed(facts=["terms"])
    assert "Confidential" not in contents_of(start(terms="Confidential").tasks.get().revision)


def test_a_revision_must_be_genuine_and_of_this_task(settings):
    reviewed(facts=["amount"])
    task, other = (start().tasks.get() for _ in range(2))
    with pytest.raises(InvalidInput, match="another task"):
        answer(task, other.revision)
    with pytest.raises(Changed, match="not valid"):
        answer(task, task.revision + "x")
    shown = task.revision
    settings.SECRET_KEY, settings.SECRET_KEY_FALLBACKS = "new", [settings.SECRET_KEY]
    answer(task, shown)


def test_a_stranger_learns_nothing_from_a_stale_revision(user, manager):
    reviewed({"users": [manager]}, facts=["amount"])
    instance = start()
    shown = instance.tasks.get().revision
    edit(instance.subject, amount=1)
    with pytest.raises(PermissionDenied):
        engine.complete(instance.tasks.get(), revision=shown, by=user)


def test_a_view_that_passes_on_what_our_form_posted_is_checked_too():
    reviewed(facts=["amount"])
    instance = start()
    task = instance.tasks.get()
    posted = QueryDict(mutable=True)
    posted["_revision"] = task.revision
    edit(instance.subject, amount=1)
    with pytest.raises(Changed):
        answer(task, data=posted)
    answer(task, data={"_revision": task.revision})
    assert task.data == {}


def test_a_deploy_that_changes_the_list_makes_no_version_and_refuses_no_answer():
    reviewed(facts=["amount", "kind"])
    instance = start()
    task = instance.tasks.get()
    shown = task.revision
    reviewed(facts=["amount", "terms"])
    edit(instance.subject, terms="New", kind="nda")
    assert catalogue.find("contract").version == instance.version_id
    answer(task, shown)
    assert not events(instance, "facts_changed")


def test_a_step_pays_what_was_seen_though_the_subject_has_changed_since():
    flow = Workflow("contract", subject=Contract, facts=["amount"])
    child = Workflow("payment")
    child.begin.then(child.step(lambda ctx: {"paid": ctx.seen["amount"]}, id="pay"))
    later = flow.begin.then(flow.task("review")).then(flow.wait("later"))
    later.then(flow.call("call", child, outputs="all"))
    instance = start()
    complete(instance, "review")
    edit(instance.subject, amount=60_000)
    engine.signal(token_at(instance, "later"))
    assert fresh(instance).variables["paid"] == 600


def test_a_task_in_a_child_is_about_the_requests_facts():
    child = Workflow("checking")
    child.begin.then(child.task("review"))
    flow = Workflow("contract", subject=Contract, facts=["amount"])
    flow.begin.then(flow.call("call", child)).then(flow.step(lambda ctx: dict(ctx.seen), id="pay"))
    instance = start()
    task = instance.children.get().tasks.get()
    shown = task.revision
    edit(instance.subject, amount=5)
    with pytest.raises(Changed):
        answer(task, shown)
    answer(task)
    assert fresh(instance).variables == {"amount": 5}


def test_with_no_answer_a_step_is_told_why_it_has_seen_nothing():
    flow = Workflow("contract", subject=Contract, facts=["amount"])
    flow.begin.then(flow.step(lambda ctx: ctx.seen["amount"], id="pay"))
    assert "nobody has answered" in incident(start()).message


@pytest.mark.parametrize(
    ("amount", "variables", "node"),
    [(9, {}, "big"), (1, {}, "small"), (1, {"facts": {"amount": 9}}, "big")],
)
def test_an_expression_reads_the_facts_unless_a_variable_has_that_name(amount, variables, node):
    flow = Workflow("contract", subject=Contract, private_facts=["amount"], variables=variables)
    choice = flow.begin.then(flow.choice("size"))
    choice.when("facts.amount > 5").then(flow.wait("big"))
    choice.otherwise().then(flow.wait("small"))
    assert waiting(start(amount=amount)) == [node]


def test_a_fact_that_fails_blocks_the_answer_and_names_itself(monkeypatch):
    reviewed(facts=["gross"])
    instance = start()
    monkeypatch.setattr(Contract, "gross", lambda self: 1 / 0)
    with writes_nothing(), pytest.raises(Conflict, match="'gross' cannot be read"):
        complete(instance, "review")
    engine.cancel(instance)
    assert status(instance) == "cancelled"


@pytest.mark.parametrize(
    ("options", "problem"),
    [
        ({"facts": ["amout"]}, "Did you mean 'amount'"),
        ({"facts": ["supplier__txt"]}, "Note has no 'txt'"),
        ({"facts": ["tags__text"]}, "Write a method"),
        ({"facts": ["supplier__note_set"]}, "list of rows"),
        ({"private_facts": "risk"}, "Give a list of names"),
        ({"facts": ["risk"]}, "uses the fact 'amount'"),
    ],
)
def test_the_check_names_a_wrong_fact(options, problem):
    flow = Workflow("contract", subject=Contract, **options)
    flow.begin.when("facts.amount > 5").then(flow.end("big"))
    assert problem in " ".join(map(str, catalogue.find("contract").problems))


def test_the_doctor_names_a_fact_that_a_live_version_needs():
    flow = reviewed(facts=["amount", "kind"])
    flow.during.on_change("kind", interrupt=False).then(flow.end("noted"))
    start()
    assert not list(handlers.missing(ALIAS))
    reviewed(facts=["amount"])
    [error] = handlers.missing(ALIAS)
    assert "uses the fact 'kind'" in error


def test_a_link_is_spent_once_the_facts_differ():
    reviewed(facts=["amount"], private_facts=["supplier"])
    instance = start(supplier=Note.objects.create(text="Acme"))
    complete(instance, "review")
    token = token_at(instance, "later")
    key = engine.link(token).split("/")[-2]
    reviewed(facts=["amount", "kind"], private_facts=["supplier"])
    assert links.follow(key) == token
    edit(instance.subject, supplier=Note.objects.create(text="Other"))
    with pytest.raises(Changed):
        links.follow(key)
    with writes_nothing(), pytest.raises(Changed):
        links.answer(token, key, None)
    links.answer(token, engine.link(token).split("/")[-2], None)
    assert status(instance) == "completed"


def test_a_model_form_keeps_what_the_data_leaves_out():
    reviewed({"form": ContractForm})
    tag = Note.objects.create(text="Tag")
    values = {"terms": " One\nTwo ", "is_urgent": True, "kind": "nda", "supplier": tag}
    instance = start(signed_at=datetime(2030, 1, 2, 3, 4, 5, 6, UTC), **values)
    instance.subject.tags.add(tag)
    before = Contract.objects.values().get()
    complete(instance, "review", amount=5)
    assert Contract.objects.values().get() == before | {"amount": 5}
    assert list(instance.subject.tags.all()) == [tag]
    assert [edit["name"] for edit in events(instance, "task_completed")[0].data["answers"]] == [
        "amount"
    ]


def test_a_page_can_untick_a_box_and_changes_nothing_that_it_only_repeats():
    reviewed({"form": ContractForm})
    signed_at = datetime(2030, 1, 2, 3, 4, 5, 6, UTC)
    instance = start(terms="One\nTwo", is_urgent=True, signed_at=signed_at)
    before = Contract.objects.values().get()
    posted = QueryDict(mutable=True)
    local = timezone.localtime(signed_at)
    posted.update(
        {"amount": "600", "terms": "One\r\nTwo", "signed_at": f"{local:%Y-%m-%d %H:%M:%S}"}
    )
    answer(instance.tasks.get(), data=posted)
    assert Contract.objects.values().get() == before | {"is_urgent": False}


def test_a_plain_correction_keeps_what_the_data_leaves_out():
    class Ask(forms.Form):
        days = forms.IntegerField()
        is_paid = forms.BooleanField(required=False)

    flow = Workflow("w", start_form=Ask)
    flow.begin.then(flow.task("correct", form=Ask))
    instance = engine.start("w", variables={"days": 2, "is_paid": True})
    complete(instance, "correct", days=3)
    assert fresh(instance).variables == {"days": 3, "is_paid": True}


def test_the_later_of_two_parallel_forms_is_refused():
    flow = Workflow("contract", subject=Contract)
    flow.begin.then(*(flow.task(id, form=ContractForm) for id in ("legal", "finance")))
    instance = start()
    legal, finance = instance.tasks.order_by("pk")
    shown = legal.revision
    answer(finance, finance.revision, data={"amount": 5})
    with pytest.raises(Changed, match="Amount"):
        answer(legal, shown, data={"amount": 600, "terms": "Legal's"})
    assert Contract.objects.get().amount == 5


def test_a_starting_value_that_is_made_anew_each_time_refuses_nothing():
    numbers = iter(range(99))

    class Stamped(forms.Form):
        at = forms.DateTimeField(initial=timezone.now, required=False)
        reference = forms.CharField(required=False)

        def __init__(self, **options):
            super().__init__(**options)
            self.initial["reference"] = next(numbers)

    reviewed({"form": Stamped})
    task = start().tasks.get()
    answer(task, task.revision)
    assert task.status == "completed"


def test_the_history_keeps_an_answer_in_its_type_whatever_language_it_was_typed_in():
    class Measures(forms.Form):
        price = forms.DecimalField(localize=True)
        weight = forms.FloatField(localize=True)

    reviewed({"form": Measures})
    instance = start()
    [user] = people("typist")
    with translation.override("de"):
        engine.complete(instance.tasks.get(), data={"price": "250000", "weight": "1,125"}, by=user)
    answers = events(instance, "task_completed")[0].data["answers"]
    assert [(a["name"], a["value"]) for a in answers] == [
        ("price", Decimal(250_000)),
        ("weight", 1.125),
    ]


def test_a_lanes_key_can_read_a_fact():
    reviewed(facts=["kind"], lane=Lane(1, key="facts.kind"))
    instances = [start(kind=kind) for kind in ("nda", "buy", "nda")]
    assert [fresh(one).memo["lane"]["key"] for one in instances] == ["nda", "buy", "nda"]


def test_an_operators_timeline_has_the_edit_and_what_was_seen():
    reviewed(facts=["terms"])
    instance = start(terms="Net 30")
    edit(instance.subject, terms="Net 90")
    complete(instance, "review")
    details = [row["detail"] for row in timeline.describe(instance, instance.events.all(), str)]
    assert list(filter(None, details)) == ["Terms: Net 30 → Net 90", "Terms: Net 90"]


def test_a_start_form_that_refuses_its_starter_now_still_gives_its_facts():
    class ForBuyers(ContractForm):
        def __init__(self, **options):
            raise PermissionDenied

    reviewed(start_form=ForBuyers)
    instance = start()
    complete(instance, "review")
    assert instance.tasks.get().seen["amount"] == 600


def test_a_start_form_that_sets_up_its_object_alters_no_fact():
    class WithADefault(ContractForm):
        def __init__(self, **options):
            super().__init__(**options)
            self.instance.kind = "nda"

    reviewed(start_form=WithADefault)
    instance = start(kind="buy")
    complete(instance, "review")
    assert instance.tasks.get().seen["kind"] == "buy"


def test_a_start_forms_own_field_reveals_no_column_of_the_same_name(manager):
    class WithAGuess(ContractForm):
        risk = forms.IntegerField()

    reviewed({"users": [manager]}, start_form=WithAGuess)
    assert "987654321" not in contents_of(start(risk=987_654_321).tasks.get().revision)


def test_an_answer_gives_an_ancestor_no_facts_of_another_subject():
    part = Contract.objects.create(amount=7)
    signing_off = Workflow("signing")
    signing_off.begin.then(signing_off.task("sign"))
    middle = Workflow("part", subject=Contract, facts=["amount"])
    middle.begin.then(middle.task("review")).then(middle.call("call", signing_off)).then(
        middle.step(lambda ctx: dict(ctx.seen), id="pay")
    )
    flow = Workflow("contract", subject=Contract, facts=["amount"])
    flow.begin.then(flow.call("call", middle, subject=lambda ctx: part))
    child = start().children.get()
    complete(child, "review")
    complete(child.children.get(), "sign")
    assert fresh(child).variables == {"amount": 7}


@pytest.mark.parametrize(
    ("options", "outcome", "data", "paid"),
    [
        ({}, None, {}, (600, "")),
        ({"form": ContractForm}, None, {"terms": "Filed"}, (600, "Filed")),
        ({"outcomes": ["confirm"]}, "confirm", {}, (60_000, "")),
    ],
)
def test_a_plain_done_does_not_replace_what_was_approved(options, outcome, data, paid):
    flow = Workflow("contract", subject=Contract, facts=["amount", "terms"])
    ask = flow.begin.then(flow.task("ask", outcomes=["approve"]))
    ask.then(flow.task("receipt", **options)).then(flow.task("file")).then(
        flow.step(lambda ctx: dict(ctx.seen), id="pay")
    )
    instance = start()
    complete(instance, "ask", "approve")
    edit(instance.subject, amount=60_000)
    complete(instance, "receipt", outcome, **data)
    complete(instance, "file")
    variables = fresh(instance).variables
    assert (variables["amount"], variables["terms"]) == paid


def test_a_text_gives_a_related_objects_name_and_a_choices_label():
    flow = Workflow("contract", subject=Contract, facts=["supplier", "kind"])
    flow.begin.then(flow.task("read", description="${facts.kind} with ${ facts.supplier }"))
    flow.begin.then(flow.task("test", description="${facts.kind == 'nda'}"))
    instance = start(kind="nda", supplier=Note.objects.create(text="Acme"))
    for node in ("read", "test"):
        complete(instance, node)
    texts = [task.seen.description for task in instance.tasks.order_by("node")]
    assert texts == ["Secrecy with Acme", in_words(True)]
