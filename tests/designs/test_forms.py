"""The forms that an author builds, as their readers and the people who fill them in meet them."""

from decimal import Decimal

import pytest
from django import forms as django_forms
from django.core.exceptions import ValidationError
from django.core.files.uploadedfile import SimpleUploadedFile
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils.html import escape

from orchestra import Toolbox, engine
from orchestra.designs import edits, form_edits, forms, questions, roster
from orchestra.designs.blueprint import START, People
from orchestra.designs.questions import Option
from orchestra.designs.shape import Flow
from orchestra.exceptions import OrchestraError
from orchestra.models import Instance
from orchestra.reading.inbox import rows
from tests.designs.helpers import MANAGERS, Sketch, form, question, when
from tests.factories import User, UserFactory
from tests.formats.forms.making import posted
from tests.helpers import fresh
from tests.inbox.visiting import as_user, request_url, task_url, words

pytestmark = pytest.mark.django_db

NEW = "/inbox/new/leave/"
KINDS = (Option("paid", "Paid leave"), Option("unpaid", "Without pay"))
FUTURE = "2999-01-01"


def built(label, kind="text", *columns, **settings):
    """Make one component as the builder does."""
    made = form_edits.change(form_edits.add(None, kind, label), (0,), **settings)
    [component] = made["components"]
    return component | {"components": list(columns)} if columns else component


def results(components, answers, variables=None):
    filled = forms.read(form(*components)).form_class(answers, variables=variables)
    assert filled.is_valid(), filled.errors
    return filled.results({})


def send(client, url, **answers):
    """Fill in a page's form, let it show what the answers call for, and send it."""
    page = client.post(url, dict(posted(client.get(url).text, {}).lists()) | {"_update": ""})
    shown = dict(posted(page.text, {}).lists())
    typed = {name: value for name, value in answers.items() if isinstance(value, str)}
    page = client.post(url, shown | typed | {"_update": ""})
    return client.post(url, dict(posted(page.text, {}).lists()) | answers)


@pytest.mark.parametrize(
    "text", ["=salary", "{{salary}} €", '="a" \\ "', "<b>*x*</b>", "= 1\n{{#if x}}", "${salary}"]
)
def test_an_authors_text_stays_text(text):
    component = built(text, "choice", help=text, options=(Option("a", text),))
    assert questions.read(component).label == questions.read(component).help == text
    assert Sketch().ask(component).problems() == []
    page = forms.read(form(component)).form_class(variables={"salary": 98765}).as_div()
    assert page.replace("<br>", "\n").count(escape(text)) == 3
    assert "98765" not in page


@pytest.mark.parametrize(
    ("kind", "comparison", "value", "shown_for", "hidden_for"),
    [
        ("number", "above", "-1.5", "0", "-1.5"),
        ("number", "is_not", "3", "4", ""),
        ("number", "filled", "", "0", ""),
        ("text", "is", 'A "b" \\', 'a "B" \\', "a"),
        ("text", "is_not", "a", "b", ""),
        ("text", "contains", "Ü", "für", "fur"),
        ("text", "empty", "", "", "x"),
        ("date", "at_least", "2030-01-02", "2030-01-02", "2030-01-01"),
        ("date", "future", "", FUTURE, ""),
        ("yes_or_no", "is", "false", "false", ""),
        ("yes_or_no", "filled", "", "false", ""),
        ("choice", "is_not", "paid", "unpaid", ""),
    ],
)
@pytest.mark.parametrize("label", ["Date", "Größe der 部屋"])
def test_a_question_is_shown_only_if_its_row_holds(
    label, kind, comparison, value, shown_for, hidden_for
):
    first = built(label, kind, options=KINDS)
    key, type = questions.field_of(first).path, questions.field_of(first).type
    second = built("Why", is_required=True, shown_if=when(key, type, comparison, value))
    assert results([first, second], {key: shown_for, "why": "So"})["why"] == "So"
    assert results([first, second], {key: hidden_for})["why"] is None


def test_a_hidden_question_is_cleared_and_so_are_those_that_depend_on_it():
    components = [
        built("Abroad", "yes_or_no"),
        built("Country", shown_if=when("abroad", "boolean", "is", "true")),
        built("Visas", "list", built("Number"), shown_if=when("country", "text", "filled")),
    ]
    earlier = {"abroad": True, "country": "Peru", "visas": [{"number": "1"}]}
    cleared = results(components, {"abroad": False, "country": "Chad"}, earlier)
    assert cleared == {"abroad": False, "country": None, "visas": None}


def test_a_row_in_which_nothing_is_filled_in_does_not_count():
    lines = built("Lines", "list", built("What"), built("Price", "number"))
    components = [lines, built("Why", shown_if=when("lines", "list", "filled"))]
    assert results(components, {"lines": [{}], "why": "So"}) == {"lines": [], "why": None}
    filled = results(components, {"lines": [{}, {"price": 0}], "why": "So"})
    assert filled == {"lines": [{"what": "", "price": 0}], "why": "So"}


def test_instructions_and_notices_give_an_options_label(workflows, settings, mailoutbox, manager):
    settings.ORCHESTRA = {"EMAIL": True, "SITE_URL": "https://example.com"}
    requester = UserFactory(email="asks@example.com")
    sketch = Sketch().ask(built("Kind", "choice", options=KINDS))
    sketch.add("notice", people=People(requester=True), text="You asked for ${ kind }.")
    sketch.add("task", people=MANAGERS, instructions="Check ${kind}.").publish()
    instance = engine.start("leave", by=requester, variables={"kind": "unpaid"})
    assert "Check Without pay." in words(as_user(manager).get(task_url(instance)))
    workflows.drain()
    assert any("You asked for Without pay." in mail.body for mail in mailoutbox)


def test_a_question_cannot_read_what_only_the_toolboxs_form_asks_for():
    class Asks(django_forms.Form):
        margin = django_forms.IntegerField()

    sketch = Sketch(toolbox=Toolbox("pay", start_form=Asks, facts=[]))
    sketch.add("task", people=MANAGERS, form=form(question("margin")))
    assert ("task", "“Margin” has a name that cannot be used.") in sketch.problems()
    assert "margin" in form_edits.keys_in_use(sketch.setting)


@pytest.mark.parametrize("sent", [[], [{"what": ""}]])
def test_a_required_list_needs_a_row_that_is_filled_in(sent):
    lines = built("Lines", "list", built("What"), is_required=True)
    filled = forms.read(form(lines)).form_class({"lines": sent})
    assert filled.non_field_errors() == ["“Lines” needs at least one row."]


@pytest.mark.parametrize(
    ("label", "key"),
    [
        ("Outcome", "the_outcome"),
        ("2nd choice?", "the_2nd_choice"),
        ("???", "field"),
        ("Which key do you need?", "which_do_you_need"),
    ],
)
def test_any_label_gives_a_key_that_can_be_used(label, key):
    component = built(label)
    assert component["key"] == key
    assert Sketch().ask(component).add("task", people=MANAGERS).problems(errors=False) == []


def test_the_author_is_told_that_a_secret_is_masked():
    [(_, warning)] = Sketch().ask(built("Password")).add("timer").problems(errors=False)
    assert "nobody is shown its answer" in warning


def test_an_edit_keeps_what_the_builder_does_not_know_of_an_imported_question():
    imported = question("mail", validate={"validationType": "email"}, conditional={"hide": "=x"})
    [edited] = form_edits.change(form(imported), (0,), is_required=True)["components"]
    assert edited == imported | {"validate": {"validationType": "email", "required": True}}


@pytest.mark.parametrize(
    ("component", "problem"),
    [
        (question("a", label="{{salary}}"), "has an expression"),
        (question("a", description='="" + string(salary)'), "has an expression"),
        (question("a", defaultValue="=salary"), "has an expression"),
        (question("a", appearance={"prefixAdorner": "=salary"}), "has an expression"),
        (question("a", "number", validate={"min": "=salary"}), "has an expression"),
        (question("a", "select", valuesKey="salary"), "has an expression"),
        (question("a", label=["{{salary}}"], dateLabel="=salary"), "has an expression"),
        ({"type": "text", "text": "{{salary}}"}, "has an expression"),
        ({"type": "table", "dataSource": "salary"}, "of a kind"),
        ({"type": "expression", "key": "a", "expression": "=1"}, "of a kind"),
        ({"type": "group", "components": [question("answered_by")]}, "of a kind"),
        (built("L", "list", built("M", "list", built("N"))), "of a kind"),
        (question("a", conditional={"hide": "=hidden > 5"}), "not asked for before it"),
        (question("a", conditional={"hide": "=this.hidden > 5"}), "not asked for before it"),
        (question("a", conditional={"hide": "=("}), "cannot be read"),
        (question("answered_by.first"), "name that cannot be used"),
        (question(" facts"), "name that cannot be used"),
        (question("facts", "checklist"), "name that cannot be used"),
        (question("salary", readonly=True), "name that cannot be used"),
        (question("task"), "name that cannot be used"),
        ({"type": "textfield"}, "has no key"),
    ],
)
def test_an_imported_form_cannot_reach_beyond_the_design(component, problem):
    sketch = Sketch(toolbox=Toolbox("pay", private_facts=["salary"]))
    sketch.add("task", people=MANAGERS, form=form(component))
    assert any(problem in text for _, text in sketch.problems())
    with pytest.raises(OrchestraError, match=problem):
        sketch.publish()


@pytest.mark.parametrize(
    "given",
    [
        {"fields": [{"id": "facts", "type": "text"}]},
        {"components": [], "editorJson": form(question("facts"))},
    ],
)
def test_a_form_of_another_format_is_refused(given):
    assert (START, "The form is not a Camunda Form.") in Sketch().change(
        START, form=given
    ).problems()


@pytest.mark.parametrize(
    ("edit", "problem"),
    [
        (lambda made: form_edits.remove(made, (0,)), "not asked for before it"),
        (lambda made: form_edits.move(made, (0,), 1), "not asked for before it"),
        (lambda made: form_edits.change(made, (0,), kind="text"), "now of another kind"),
    ],
)
def test_breaking_what_a_question_depends_on_is_a_problem(edit, problem):
    why = built("Why", shown_if=when("days", "number", "above", "5"))
    [(_, text)] = Sketch().change(START, form=edit(form(built("Days", "number"), why))).problems()
    assert problem in text


def test_a_later_form_can_depend_on_an_earlier_answer(manager):
    why = built("Why", is_required=True, shown_if=when("days", "number", "above", "5"))
    Sketch().ask(built("Days", "number")).add("task", people=MANAGERS, form=form(why)).publish()
    short, long = (engine.start("leave", variables={"days": days}) for days in (1, 9))
    engine.complete(short.tasks.get(), by=manager)
    with pytest.raises(ValidationError, match="required"):
        engine.complete(long.tasks.get(), by=manager)


class TestAPerson:
    @pytest.fixture(autouse=True)
    def cast(self, db, settings):
        settings.ORCHESTRA = {
            "TENANT_RESOLVER": lambda request: request.user.last_name,
            "TENANT_USERS": lambda tenant: User.objects.filter(last_name=tenant),
        }
        self.ours, self.boss = (UserFactory(first_name=one, last_name="a") for one in ("Al", "Bo"))
        self.left = UserFactory(first_name="Gone", last_name="a", is_active=False)
        self.theirs = UserFactory(first_name="Foreign", last_name="b")
        self.client = as_user(self.ours)
        sketch = Sketch().ask(built("Boss", "person"))
        asks = form(built("Helper", "person"))
        sketch.add("task", people=People(fields=("boss",)), form=asks).publish()

    def start(self):
        send(self.client, NEW, boss=str(self.boss.pk))
        return Instance.objects.latest("pk")

    def test_a_shared_design_offers_each_tenant_its_own_active_users(self):
        assert "Bo a" in (page := words(self.client.get(NEW)))
        assert "Gone" not in page
        assert "Foreign" not in page
        assert "Bo a" not in words(as_user(self.theirs).get(NEW))
        [offer] = [
            o for o in self.client.get("/api/forms/").json()["results"] if o["label"] == "Leave"
        ]
        offered = {choice["value"] for choice in offer["form"][0]["choices"]}
        assert offered == {str(self.ours.pk), str(self.boss.pk)}

    def test_nobody_else_is_accepted_at_the_start_or_at_a_task(self):
        task = self.start().tasks.get()
        for key in (self.theirs.pk, self.left.pk, "x", 10**30):
            assert "cannot be chosen here" in words(send(self.client, NEW, boss=str(key)))
            body = {"data": {"boss": str(key)}}
            refusal = self.client.post("/api/forms/leave/", body, content_type="application/json")
            assert "cannot be chosen here" in refusal.text
            with pytest.raises(ValidationError, match="cannot be chosen here"):
                engine.complete(task, data={"helper": key}, by=self.boss)
        assert Instance.objects.count() == 1

    def test_a_draft_cannot_bring_in_or_name_another_tenants_user(self, monkeypatch):
        monkeypatch.setattr(roster, "MAX_LISTED", 1)
        instance = self.start()
        task = instance.tasks.get()
        engine.claim(task, by=self.boss)
        engine.save_draft(task, {"helper": str(self.theirs.pk)}, by=self.boss)
        assert "Foreign" not in as_user(self.boss).get(task_url(instance)).text
        engine.complete(task, by=self.boss)
        assert fresh(instance).variables["helper"] is None

    def test_the_request_and_its_story_name_the_person_who_may_since_have_left(self):
        instance = self.start()
        engine.complete(instance.tasks.get(), data={"helper": self.ours.pk}, by=self.boss)
        User.objects.filter(pk=self.boss.pk).update(is_active=False)
        page = words(self.client.get(request_url(instance)))
        assert "Boss Bo a" in page
        assert "Helper Al a" in page

    def test_a_variable_from_elsewhere_does_not_name_another_tenants_user(self):
        variables = {"boss": str(self.theirs.pk)}
        instance = engine.start("leave", tenant="a", by=self.ours, variables=variables)
        assert "Foreign" not in self.client.get(request_url(instance)).text
        assert instance.incidents.count() == 1

    def test_a_vote_is_not_held_without_a_person_who_is_of_another_tenant(self):
        voters = People(fields=("boss", "peer"))
        sketch = Sketch().ask(built("Boss", "person"), built("Peer", "person"))
        sketch.add("approval", people=voters, need="all").publish()
        variables = {"boss": str(self.boss.pk), "peer": str(self.theirs.pk)}
        instance = engine.start("leave", tenant="a", by=self.ours, variables=variables)
        assert "not in this tenant" in instance.incidents.get().message

    def test_among_thousands_one_is_searched_for(self):
        many = (User(username=f"many{n}", first_name="Cy", last_name="a") for n in range(2_000))
        User.objects.bulk_create(many)
        assert len(self.client.get(NEW).text) < 10_000
        assert "Nobody has that name" in words(send(self.client, NEW, **{"_find-boss": "Foreign"}))
        page = send(self.client, NEW, **{"_find-boss": "cy"})
        assert "Choose one of the people who were found" in words(page)
        assert page.text.count('type="radio"') == roster.MAX_FOUND + 1  # And "Nobody".
        assert fresh(self.start()).variables == {"boss": str(self.boss.pk)}


class TestARequestWithNoSubject:
    @pytest.fixture(autouse=True, params=[None, ["centre"]], ids=["built in", "listed facts"])
    def published(self, request, user, manager):
        lines = built("Lines", "list", built("Price", "number"), built("Receipt", "file"))
        sketch = Sketch(toolbox=Toolbox("costs", facts=request.param)).ask(
            built("Kind of leave", "choice", options=KINDS),
            built("Why", shown_if=when("kind_of_leave", "choice", "is", "unpaid")),
            built("Urgent?", "yes_or_no"),
            built("Cover", "person"),
            built("Password"),
            lines,
        )
        sketch.add("approval", people=MANAGERS, instructions="Please decide.")
        sketch.edit(edits.set_side_exit, Flow("approval", "on:send_back"), True, sketch.new_id)
        sketch.publish()
        self.requester, self.approver = as_user(user), as_user(manager)
        self.answers = {"urgent": "false", "cover": str(user.pk), "password": "hunter22"}

    def ask(self, **answers):
        page = send(self.requester, NEW, **self.answers | {"lines.0.price": "12.5"} | answers)
        assert page.status_code == 302
        return Instance.objects.latest("pk")

    def test_the_approver_sees_what_was_asked_for(self, user):
        receipt = {"lines.0.receipt": SimpleUploadedFile("bill.txt", b"12.50")}
        instance = self.ask(kind_of_leave="unpaid", why="Travel", **receipt)
        page = self.approver.get(task_url(instance))
        shown = f"Kind of leave Without pay Why Travel Urgent? No Cover {user} Password"
        assert shown in words(page)
        assert "Lines 1: Price 12.5 Lines 1: Receipt bill.txt" in words(page)
        assert "hunter22" not in page.text
        link = page.text.partition(">bill.txt<")[0].rpartition('href="')[2].partition('"')[0]
        assert b"".join(self.approver.get(link).streaming_content) == b"12.50"

    def test_lists_tell_two_requests_apart(self, manager):
        first = self.ask(kind_of_leave="paid")
        self.ask(kind_of_leave="unpaid", why="Travel")
        for page in (self.approver.get("/inbox/"), self.requester.get("/inbox/requests/")):
            assert "Leave: Paid leave · 12.5" in words(page)
            assert "Leave: Without pay · Travel · 12.5" in words(page)
            assert "hunter22" not in page.text
        engine.complete(first.tasks.get(), "approve", by=manager)
        assert "Leave: Paid leave · 12.5" in words(self.approver.get("/inbox/decided/"))

    def test_whoever_has_lost_a_task_is_not_told_the_present_answers_by_its_title(self):
        task = self.ask(kind_of_leave="paid").tasks.get()
        [row] = rows.rows_for([task], lost={task.pk})
        assert "Paid leave" not in row.about

    def test_a_longer_list_takes_no_more_queries(self):
        counts = []
        for _ in range(2):
            self.ask()
            self.ask()
            self.approver.get("/inbox/")
            with CaptureQueriesContext(connection) as queries:
                self.approver.get("/inbox/")
                self.requester.get("/inbox/requests/")
            counts.append(len(queries))
        assert counts[1] <= counts[0]

    @pytest.mark.parametrize(
        "change", [{"urgent": True}, {"lines": [{"price": Decimal("12.5")}, {"price": 900}]}]
    )
    def test_a_stale_page_is_refused(self, change):
        instance = self.ask()
        page = self.approver.get(task_url(instance))
        engine.set_variables(instance, change)
        answer = dict(posted(page.text, {}).lists()) | {"outcome": "approve"}
        assert "changed" in words(self.approver.post(task_url(instance), answer))
        assert instance.tasks.open().get().node == "approval"

    def test_a_correction_clears_the_answer_that_no_longer_applies(self, manager):
        instance = self.ask(kind_of_leave="unpaid", why="Travel")
        engine.complete(instance.tasks.get(), "send_back", by=manager)
        url = f"/inbox/tasks/{instance.tasks.open().get().pk}/"
        assert send(self.requester, url, kind_of_leave="paid").status_code == 302
        assert fresh(instance).variables["why"] is None
        assert fresh(instance).variables["password"] == "hunter22"
