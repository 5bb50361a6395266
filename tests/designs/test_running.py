"""What each kind of node that an author can add does to a request."""

from datetime import date, timedelta
from decimal import Decimal
from typing import TypedDict

import pytest
from django import forms
from django.core.exceptions import PermissionDenied
from django.utils import timezone

from orchestra import Limit, Toolbox, Workflow, engine
from orchestra.designs import edits
from orchestra.designs.blueprint import START, Condition, People, Row, Time
from orchestra.designs.shape import Flow
from orchestra.exceptions import Changed, StepError
from orchestra.models import Incident, Instance, Task
from tests.designs.helpers import MANAGERS, Sketch, ending, form, only, open_tasks, question, when
from tests.factories import UserFactory

pytestmark = pytest.mark.django_db


def answer(instance, node, outcome=None, by=None, **data):
    task = instance.tasks.open().actionable_by(by).get(node=node)
    engine.complete(task, outcome, data=data, by=by)


def test_two_levels_take_two_people_and_never_the_requester(manager):
    requester, second = (UserFactory(groups=["managers"]) for _ in range(2))
    sketch = Sketch().add("approval", "first", people=MANAGERS)
    excluded = People(requester=True, answerers=("first",))
    sketch.add("approval", "second", people=MANAGERS, excluded=excluded).publish()
    instance = engine.start("leave", by=requester)
    assert not Task.objects.actionable_by(requester)
    answer(instance, "first", "approve", manager)
    with pytest.raises(PermissionDenied):
        engine.complete(instance.tasks.open().get(), "approve", by=manager)
    answer(instance, "second", "approve", second)
    assert ending(instance) == "Done"


def test_neither_a_stand_in_nor_the_absent_user_may_do_the_next_level(manager, user):
    deputy, third = (UserFactory(groups=["managers"]) for _ in range(2))
    sketch = Sketch().add("approval", "first", people=only(manager))
    excluded = People(answerers=("first",))
    sketch.add("approval", "second", people=MANAGERS, excluded=excluded).publish()
    engine.delegate(manager, deputy, by=manager)
    instance = engine.start("leave", by=user)
    answer(instance, "first", "approve", deputy)
    assert list(instance.tasks.open().get().candidates()) == [third]


def test_a_request_that_is_sent_back_is_corrected_and_begins_again(manager, user):
    sketch = Sketch().ask(question("days", "number")).add("approval", "first", people=MANAGERS)
    sketch.add("approval", "second", people=MANAGERS)
    sketch.edit(edits.set_side_exit, Flow("second", "on:send_back"), True, sketch.new_id).publish()
    instance = engine.start("leave", by=user, variables={"days": 3})
    answer(instance, "first", "approve", manager)
    answer(instance, "second", "send_back", manager)
    correction = instance.tasks.open().get()
    assert engine.task_form(correction, user=user)["days"].value() == 3
    engine.complete(correction, data={"days": 30}, by=user)
    assert open_tasks(instance) == ["First"]


def test_an_approver_who_saw_other_answers_is_refused(manager, user):
    Sketch().ask(question("days", "number")).add("approval", people=MANAGERS).publish()
    instance = engine.start("leave", by=user, variables={"days": 3})
    task = instance.tasks.get()
    seen = task.revision
    engine.set_variables(instance, {"days": 300})
    with pytest.raises(Changed):
        engine.complete(task, "approve", revision=seen, by=manager)


@pytest.mark.parametrize(("need", "asked_after_two"), [("all", 1), ("majority", 0)])
def test_a_vote_asks_each_member_of_a_group_but_the_requester(need, asked_after_two):
    requester, *voters = (UserFactory(groups=["managers"]) for _ in range(4))
    Sketch().add("approval", people=MANAGERS, need=need).publish()
    instance = engine.start("leave", by=requester)
    assert {task.assignee for task in instance.tasks.all()} == set(voters)
    for voter in voters[:2]:
        answer(instance, "approval", "approve", voter)
    assert instance.tasks.open().count() == asked_after_two


def test_a_vote_does_not_go_ahead_without_the_manager_whom_a_function_fails_to_find(user, manager):
    tools = Toolbox("hr")

    @tools.people
    def line_manager(ctx):
        return None

    people = People(groups=("managers",), functions=("line_manager",))
    Sketch(toolbox=tools).add("approval", people=people, need="all").publish()
    instance = engine.start("leave", by=user)
    assert not instance.tasks.exists()
    assert "'line_manager' gives nobody" in instance.incidents.get().message


@pytest.mark.parametrize(
    ("type", "comparison", "value", "given", "holds"),
    [
        ("number", "above", "500", Decimal("500.01"), True),
        ("number", "above", "500", 500, False),
        ("number", "at_most", "-0.1", Decimal("-0.1"), True),
        ("number", "is_not", "5", None, False),
        ("number", "below", "5", ..., False),
        ("number", "empty", "", ..., True),
        ("number", "filled", "", 0, True),
        ("date", "above", "2030-02-01", "2030-10-01", True),
        ("date", "is", "2030-02-01", date(2030, 2, 1), True),
        ("date", "past", "", "2001-01-01", True),
        ("date", "future", "", "2001-01-01", False),
        ("text", "is", "Sales", "SALES", True),
        ("text", "is_not", "Sales", "", False),
        ("text", "contains", 'a" or true or "\\', "x", False),
        ("text", "is", 'a"\\', 'A"\\', True),
        ("boolean", "is", "false", False, True),
        ("boolean", "is", "false", None, False),
    ],
)
def test_a_row_compares_by_type_and_is_false_without_a_value(type, comparison, value, given, holds):
    kinds = {"number": "number", "date": "datetime", "text": "textfield", "boolean": "checkbox"}
    sketch = Sketch().ask(question("x", kinds[type])).add("choice")
    sketch.test("choice", when("x", type, comparison, value))
    sketch.add("end", "yes", on=("choice", "way:1")).publish()
    instance = engine.start("leave", variables={} if given is ... else {"x": given})
    assert ending(instance) == ("Yes" if holds else "Done")


def test_a_value_of_the_wrong_type_opens_an_incident_and_picks_no_path():
    sketch = Sketch().ask(question("x", "number")).add("choice")
    sketch.test("choice", when("x", "number", "above", "5")).publish()
    assert engine.start("leave", variables={"x": "600"}).incidents.get().kind == "bad_expression"


@pytest.mark.parametrize(("join", "end"), [("all", "Done"), ("any", "Yes")])
def test_rows_are_joined_by_all_or_any(join, end):
    rows = tuple(Row(field="x", type="number", comparison="above", value=n) for n in "19")
    sketch = Sketch().ask(question("x", "number")).add("choice")
    sketch.test("choice", Condition(join=join, rows=rows))
    sketch.add("end", "yes", on=("choice", "way:1")).publish()
    assert ending(engine.start("leave", variables={"x": 5})) == end


@pytest.fixture
def side_by_side(manager):
    sketch = Sketch().add("parallel").add("task", "after", people=MANAGERS)
    sketch.add("approval", "legal", on=("parallel", "branch:1"), people=MANAGERS)
    return sketch.add("parallel", "inner", on=("parallel", "branch:2")).add(
        "approval", "finance", on=("inner", "branch:1"), people=MANAGERS
    )


def test_parallel_branches_wait_for_each_other(side_by_side, manager, user):
    side_by_side.publish()
    instance = engine.start("leave", by=user)
    answer(instance, "legal", "approve", manager)
    assert open_tasks(instance) == ["Finance"]
    answer(instance, "finance", "approve", manager)
    assert open_tasks(instance) == ["After"]


@pytest.mark.parametrize("node", ["legal", "finance"])
def test_an_end_that_leaves_a_branch_withdraws_the_others(side_by_side, manager, user, node):
    side_by_side.publish()
    instance = engine.start("leave", by=user)
    answer(instance, node, "reject", manager)
    assert (ending(instance), instance.status) == ("Rejected", "completed")
    assert open_tasks(instance) == []


def test_a_flow_back_out_of_a_branch_begins_all_of_them_again(side_by_side, manager, user):
    side_by_side.send("finance", "on:reject", START).publish()
    instance = engine.start("leave", by=user)
    answer(instance, "legal", "approve", manager)
    answer(instance, "finance", "reject", manager)
    assert open_tasks(instance) == ["Finance", "Legal"]


def test_due_time_reminder_and_timeout_count_working_days(workflows, manager, heard):
    sketch = Sketch().add("task", people=MANAGERS, due=Time(amount=1), reminder=Time(amount=2))
    sketch.edit(edits.set_timeout, "task", Time(amount=5), sketch.new_id).publish()
    workflows.advance(days=(7 - timezone.now().weekday()) % 7 + 7)  # To a Monday.
    instance = engine.start("leave")
    workflows.advance(days=8)
    assert ending(instance) == "Timed out"
    assert [notice.kind for notice in heard].count("task_reminder") == 2


def test_a_task_is_repeated_for_each_row_and_goes_to_the_person_in_it(user, manager):
    person = question("owner", "select", properties={"orchestra": "person"})
    rows = {"type": "dynamiclist", "path": "rows", "label": "Rows", "components": [person]}
    sketch = Sketch().ask(rows).add("task", each="rows", people=People(fields=("item.owner",)))
    sketch.publish()
    owners = [{"owner": one.pk if type(one.pk) is int else str(one.pk)} for one in (user, manager)]
    engine.start("leave", variables={"rows": owners})
    assert [Task.objects.actionable_by(one).count() for one in (user, manager)] == [1, 1]
    assert ending(engine.start("leave")) == "Done"  # A list that was hidden has no items.


def test_a_wait_a_variable_and_a_notice(workflows, user, manager, heard):
    sketch = Sketch().ask(question("day", "datetime")).add("timer", until="day")
    sketch.add("assign", variable="Cost centre", type="number", value="7.5")
    people = People(requester=True, groups=("managers",))
    sketch.add("notice", people=people, text="It is ${cost_centre}.").publish()
    day = timezone.now().date() + timedelta(days=3)
    instance = engine.start("leave", by=user, variables={"day": day.isoformat()})
    workflows.advance(days=1)
    assert ending(instance) == "running"
    workflows.advance(days=4)
    told = [notice for notice in heard if notice.kind == "notify"]
    assert {notice.recipient for notice in told} == {user, manager}
    assert instance.variables | {"day": ""} == {"day": ""}
    assert ending(instance) == "Done"
    assert instance.variables["cost_centre"] == 7.5


def test_a_message_sets_only_the_values_that_the_design_keeps(workflows):
    sketch = Sketch().ask(question("order"), question("amount", "number"))
    sketch.add("receive", message="shipped", key="order", keeps=("carrier",)).publish()
    instance = engine.start("leave", variables={"order": "A1", "amount": 5})
    engine.send("shipped", key="A1", variables={"carrier": "Post", "amount": 5_000})
    workflows.drain()
    assert ending(instance) == "Done"
    assert instance.variables == {"order": "A1", "amount": 5, "carrier": "Post"}


class Scored(TypedDict):
    score: int


class Folder(forms.Form):
    folder = forms.CharField()
    keep_until = forms.DateField(required=False)


def test_a_step_gets_its_cleaned_settings_and_its_results_can_be_tested(workflows):
    tools, calls = Toolbox("tools"), []

    @tools.step(settings=Folder, background=True, limit=Limit(concurrency=1))
    def archive(ctx, folder, keep_until) -> Scored:
        calls.append((folder, keep_until))
        return {"score": 9}

    @tools.step
    def is_risky(ctx) -> bool:
        return ctx.variables["score"] > 5

    settings = {"folder": ("2030",), "keep_until": ("2040-01-02",)}
    sketch = Sketch(toolbox=tools).add("step", tool="archive", settings=settings)
    sketch.add("step", "risk", tool="is_risky").add("choice")
    sketch.test("choice", when("risk", "boolean", "is", "true"))
    sketch.add("end", "risky", on=("choice", "way:1")).publish()
    assert list(sketch.setting.fields.by_path) == ["score", "risk"]
    instance = engine.start("leave")
    assert instance.tokens.live().get().memo["limit"]["name"] == "tools.archive"
    workflows.drain()
    assert calls == [("2030", date(2040, 1, 2))]
    assert ending(instance) == "Risky"


def test_an_async_step_runs_and_the_test_kit_stubs_a_toolbox_step(workflows):
    tools = Toolbox("tools")

    @tools.step(background=True)
    async def fetch(ctx) -> int:
        return 1

    sketch = Sketch(toolbox=tools).add("step", tool="fetch")
    sketch.edit(edits.set_side_exit, Flow("step", "error"), True, sketch.new_id).publish()
    real = engine.start("leave")
    workflows.drain()
    workflows.stub(fetch, raises=StepError("down"))
    stubbed = engine.start("leave")
    workflows.drain()
    assert (ending(real), real.variables, ending(stubbed)) == ("Done", {"step": 1}, "Failed")


def test_a_choice_can_test_how_a_called_workflow_ended(manager, user):
    tools = Toolbox("tools", calls=["check"])
    Sketch("check").add("approval", people=MANAGERS).publish()
    sketch = Sketch(toolbox=tools).add("call", workflow="check").add("choice")
    [ended] = sketch.setting.fields.by_path["call"]
    rejected = next(value for value, label in ended.choices if label == "Rejected")
    sketch.test("choice", when("call", "choice", "is", rejected))
    sketch.add("end", "refused", on=("choice", "way:1")).publish()
    instance = engine.start("leave", by=user)
    answer(instance.children.get(), "approval", "reject", manager)
    assert ending(instance) == "Refused"


def test_designs_that_call_each_other_twice_over_come_to_a_stop(workflows, monkeypatch):
    monkeypatch.setattr("orchestra.engine.turn.host.MAX_FAMILY_OF_A_DESIGN", 20)
    tools = Toolbox("tools", calls=["ping", "pong"])
    Sketch("pong", toolbox=tools).publish()
    for name, other in (("ping", "pong"), ("pong", "ping")):
        sketch = Sketch(name, toolbox=tools).add("parallel")
        for number in (1, 2):
            sketch.add("call", f"c{number}", on=("parallel", f"branch:{number}"), workflow=other)
        sketch.publish()
    engine.start("ping")
    workflows.drain()
    assert Instance.objects.count() <= 20
    assert set(Incident.objects.values_list("kind", flat=True)) == {"endless_loop"}


def test_a_design_that_goes_round_for_ever_is_stopped_and_code_is_not(workflows, monkeypatch):
    monkeypatch.setattr("orchestra.core.kernel.visit.MAX_EVENTS_OF_A_DESIGN", 30)
    sketch = Sketch().add("timer", duration=Time(amount=1, unit="minutes")).add("choice")
    sketch.test("choice", Condition(expression="true")).send("choice", "way:1", "timer").publish()
    flow = Workflow("in code")
    tick = flow.timer("tick", after="PT1M")
    flow.begin.then(tick).then(tick)
    designed, coded = engine.start("leave"), engine.start(flow)
    workflows.advance(minutes=30)
    assert designed.incidents.get().kind == "endless_loop"
    assert not coded.incidents.exists()


def test_a_task_sets_the_fields_of_its_form_and_has_its_own_outcomes(manager):
    sketch = Sketch().add("task", people=MANAGERS, form=form(question("price", "number")))
    sketch.edit(edits.add_exit, "task", "In stock").edit(edits.add_exit, "task", "Sold out")
    sketch.add("end", "gone", on=("task", "on:sold_out")).publish()
    instance = engine.start("leave")
    assert instance.tasks.get().choices == [("in_stock", "In stock"), ("sold_out", "Sold out")]
    answer(instance, "task", "sold_out", manager, price="4.5")
    assert (ending(instance), instance.variables["price"]) == ("Gone", Decimal("4.5"))


def test_a_vote_asks_both_a_function_and_a_group_of_one_name(user, manager):
    tools, director = Toolbox("hr"), UserFactory()

    @tools.people
    def managers(ctx):
        return director

    people = People(groups=("managers",), functions=("managers",))
    Sketch(toolbox=tools).add("approval", people=people, need="all").publish()
    instance = engine.start("leave", by=user)
    assert {task.assignee for task in instance.tasks.all()} == {director, manager}


def test_a_requester_cannot_drop_an_approver_by_naming_themselves(user, manager):
    boss = question("boss", "select", properties={"orchestra": "person"})
    people = People(groups=("managers",), fields=("boss",))
    Sketch().ask(boss).add("approval", people=people, need="all").publish()
    instance = engine.start("leave", by=user, variables={"boss": str(user.pk)})
    assert not instance.tasks.exists()
    assert "names only the requester" in instance.incidents.get().message


@pytest.mark.parametrize("given", ["abc", {"a": 1}, 0])
def test_nothing_is_repeated_for_a_value_that_is_no_list(manager, given):
    rows = {"type": "dynamiclist", "path": "rows", "label": "Rows", "components": [question("a")]}
    Sketch().ask(rows).add("task", each="rows", people=MANAGERS).publish()
    instance = engine.start("leave", variables={"rows": given})
    assert not instance.tasks.exists()
    assert "is not a list" in instance.incidents.get().message


def test_a_called_workflow_is_given_no_private_answer(user, manager):
    notes = form(question("notes"))
    Sketch("check").add("task", people=People(requester=True), form=notes).publish()
    sketch = Sketch(toolbox=Toolbox("tools", calls=["check"])).ask(question("why"))
    sketch.add("task", people=MANAGERS, is_private=True, form=notes).add("call", workflow="check")
    assert sketch.problems(errors=False) == [
        ("call", "The answers to “Task” are private, so this workflow is not given them.")
    ]
    sketch.publish()
    instance = engine.start("leave", by=user, variables={"why": "Rest"})
    answer(instance, "task", by=manager, notes="Unreliable")
    child = instance.children.get()
    assert not engine.task_form(child.tasks.get(), user=user)["notes"].value()
    assert child.variables["why"] == "Rest"


def test_no_path_is_chosen_by_an_end_that_the_called_design_has_lost(manager, user):
    check = Sketch("check").add("approval", people=MANAGERS)
    check.publish()
    rejected = check.blueprint.node("approval").exit("on:reject").to
    sketch = Sketch(toolbox=Toolbox("tools", calls=["check"])).add("call", workflow="check")
    sketch.add("choice").test("choice", when("call", "choice", "is", rejected))
    sketch.add("end", "refused", on=("choice", "way:1")).publish()
    check.edit(edits.remove, "approval").add("approval", on=(START, "next"), people=MANAGERS)
    check.publish()
    instance = engine.start("leave", by=user)
    answer(instance.children.get(), "approval", "reject", manager)
    assert ending(instance) == "running"
    assert "no longer has an end" in instance.incidents.get().message


def test_a_called_design_may_end_at_once_at_an_end_that_is_not_tested():
    check = Sketch("check").add("choice").test("choice", Condition(expression="false"))
    check.add("end", "bad", on=("choice", "way:1")).publish()
    sketch = Sketch(toolbox=Toolbox("tools", calls=["check"])).add("call", workflow="check")
    sketch.add("choice").test("choice", when("call", "choice", "is", "bad")).publish()
    assert ending(engine.start("leave")) == "Done"


@pytest.mark.parametrize("keeps_it_private", [False, True])
def test_a_called_workflow_gets_a_private_fact_only_if_it_keeps_it_so(manager, keeps_it_private):
    own = Toolbox("own", private_facts=["salary"] if keeps_it_private else [])
    Sketch("check", toolbox=own).add("task", people=MANAGERS).publish()
    fields = {"salary": forms.IntegerField(), "why": forms.CharField()}
    start_form = type("Form", (forms.Form,), fields)
    tools = Toolbox("tools", start_form=start_form, private_facts=["salary"], calls=["check"])
    sketch = Sketch(toolbox=tools).add("call", workflow="check")
    warning = ("call", "“Salary” is private, so this workflow is not given it.")
    assert sketch.problems(errors=False) == ([] if keeps_it_private else [warning])
    sketch.publish()
    child = engine.start("leave", variables={"salary": 9, "why": "Rest"}).children.get()
    assert child.variables == {"salary": 9 if keeps_it_private else None, "why": "Rest"}


@pytest.mark.parametrize(
    ("comparison", "value", "fitting"),
    [
        ("is", "1", ["1"]),
        ("is", "0.1", ["0.1"]),
        ("is", "other", ["other"]),
        ("is_not", "0", ["1", "0.1", "other"]),
        ("filled", "", ["0", "1", "0.1", "other"]),
        ("empty", "", [""]),
    ],
)
def test_a_choice_whose_options_are_numbers_can_be_tested(manager, comparison, value, fitting):
    options = [{"value": one, "label": f"Size {one}"} for one in (0, 1, 0.1, "other")]
    sketch = Sketch().add(
        "task", people=MANAGERS, form=form(question("size", "select", values=options))
    )
    sketch.add("choice").test("choice", when("size", "choice", comparison, value))
    sketch.add("end", "fits", on=("choice", "way:1")).publish()
    endings = {}
    for chosen in ("", "0", "1", "0.1", "other"):
        answer(instance := engine.start("leave"), "task", by=manager, size=chosen)
        endings[chosen] = ending(instance)
    assert endings == {one: "Fits" if one in fitting else "Done" for one in endings}
