"""An analyst's files as a draft: what they do, what is set beside them, and what they may not."""

import json
from datetime import timedelta
from html import escape

import pytest
from django import forms
from django.utils import timezone

from orchestra import Toolbox, Workflow, engine
from orchestra.core.diagram import Marks
from orchestra.designs import difference, edits, exports, files, needs
from orchestra.designs.blueprint import START, People, Time
from orchestra.designs.drawing import Drawing
from orchestra.designs.shape import Flow
from orchestra.designs.source import releases
from orchestra.exceptions import DefinitionError, InvalidInput
from orchestra.models import Incident, Task
from tests.designs.drawn import REVIEW, Uploaded, expenses
from tests.designs.helpers import MANAGERS, Sketch, ending, form, only, open_tasks, question, when
from tests.designs.test_tables import LEVELS, with_table
from tests.designs.test_trials import answers, move, script_of, told
from tests.factories import UserFactory
from tests.formats.bpmn.drawing import flow_if, timer, zeebe
from tests.formats.bpmn.test_running import ext, file
from tests.helpers import fresh
from tests.testapp.models import Contract

pytestmark = pytest.mark.django_db


class Account(forms.Form):
    account = forms.CharField(initial="main")


@pytest.fixture
def tools(manager):
    tools = Toolbox("claims", groups=["managers"], calls=["audit"])

    @tools.step(settings=Account)
    def pay(ctx, account) -> dict:
        return {"paid_from": account}

    return tools


@pytest.fixture
def claim(tools):
    return Uploaded(expenses(), tools).change("pay", tool="pay", settings={"account": ("petty",)})


def test_the_files_run_with_their_table_and_the_chosen_step(claim, manager):
    claim.publish()
    small, large = (engine.start("claim", variables={"amount": n}) for n in (100, 101))
    assert ending(small) == "Paid"
    assert small.variables["paid_from"] == "petty"
    assert open_tasks(large) == ["Prüfung"]
    assert Task.objects.actionable_by(manager).get()._node.description == "Look closely."


def test_the_start_form_is_the_files(claim):
    start_form = releases.definition(claim.publish().version_id).requests.start_form
    assert list(start_form().fields) == ["amount"]


def test_a_service_task_blocks_publishing_until_a_step_is_chosen(tools):
    draft = Uploaded(expenses(), tools)
    assert draft.problems() == [("pay", "Choose which of the site’s steps does this.")]
    with pytest.raises(DefinitionError, match="Pay: Choose which"):
        draft.publish()


@pytest.mark.parametrize("key", ["ask", "embedded:app:ask.html"])
@pytest.mark.parametrize("node", ["review", START])
def test_a_missing_form_blocks_publishing_until_questions_are_added(node, key, manager):
    body = '<startEvent id="start"/>' + REVIEW
    body = body.replace(f'id="{node}"', f'id="{node}" c:formKey="{key}"')
    draft = Uploaded(file(body, "start review"))
    with pytest.raises(DefinitionError, match="Upload the form"):
        draft.publish()
    draft.change(node, form=form(question("why"))).publish()
    task = engine.start("claim").tasks.get()
    engine.complete(task, data={"why": "Taxi"}, by=manager)
    assert fresh(task.instance).variables["why"] == "Taxi"


def test_a_form_that_cannot_be_read_blocks_publishing(manager):
    large = json.dumps({"id": "ask", "components": [{"type": "spacer"}] * 501}).encode()
    diagram = file(REVIEW.replace("/>", ' c:formRef="ask"/>'))
    assert "500 components" in Uploaded({"a.bpmn": diagram, "a.form": large}).errors()


def test_a_plain_task_whose_step_has_left_the_code_is_not_passed_over(tools):
    draft = Uploaded(file('<task id="pay"/>'), tools)
    release = draft.change("pay", tool="pay", settings={"account": ("main",)}).publish()
    del tools._steps["pay"]
    releases.forget()
    assert needs.lacking(release.design, release) == "'pay'"
    assert Incident.objects.filter(instance=engine.start("claim")).exists()


def test_what_is_set_beside_the_file_applies(claim, user):
    own = {"label": "Check", "instructions": "Ask why.", "due": Time(amount=2, unit="hours")}
    claim.change("review", people=only(user), form=form(question("why")), **own).publish()
    task = engine.start("claim", variables={"amount": 500}).tasks.get()
    assert (task.label, task._node.description) == ("Check", "Ask why.")
    assert list(task.candidates()) == [user]
    assert abs(task.due_at - timezone.now() - timedelta(hours=2)) < timedelta(minutes=1)
    engine.complete(task, data={"why": "Taxi"}, by=user)
    assert ending(task.instance) == "Paid"
    assert task.instance.variables["why"] == "Taxi"


def test_the_second_task_can_exclude_whoever_did_the_first(manager):
    draft = Uploaded(file(REVIEW + REVIEW.replace("review", "again"), "review again"))
    draft.change("again", excluded=People(answerers=("review",)), due=Time(amount=1)).publish()
    other = UserFactory(groups=["managers"])
    instance = engine.start("claim")
    engine.complete(instance.tasks.get(), by=manager)
    assert list(instance.tasks.open().get().candidates()) == [other]


def test_settings_survive_a_newer_file_whose_own_changes_apply(claim, user):
    claim.change("review", people=only(user))
    claim.upload({"claim.bpmn": expenses(review="Audit")["claim.bpmn"]})
    review = claim.blueprint.node("review")
    assert (review.label, review.people) == ("Audit", only(user))
    assert claim.blueprint.node("pay").settings == {"account": ("petty",)}
    assert (claim.problems(), claim.remarks) == ([], [])


def test_the_author_is_told_of_a_clash_and_of_settings_that_have_gone(claim):
    claim.change("review", label="Mine").upload(file(REVIEW))
    assert claim.blueprint.node("review").label == "Mine"
    assert claim.remarks == [
        "“Mine” keeps what was set here, although the file has changed it too.",
        "“Pay” is no longer in the file, and its settings have gone with it.",
    ]
    assert claim.blueprint.upload.decisions == {}


def test_a_live_request_keeps_its_releases_table(tools, manager):
    given = expenses()
    first = REVIEW.replace("review", "first")
    first += '<sequenceFlow id="f" sourceRef="first" targetRef="Activity.Rate"/>'
    given["claim.bpmn"] = given["claim.bpmn"].replace(
        b'targetRef="Activity.Rate"/>', f'targetRef="first"/>{first}'.encode()
    )
    draft = Uploaded(given, tools).change("pay", tool="pay", settings={"account": ("a",)})
    draft.publish()
    old = engine.start("claim", variables={"amount": 500})
    draft.upload({"renamed.dmn": expenses(limit=1000)["risk.dmn"]}).publish()
    new = engine.start("claim", variables={"amount": 500})
    for task in list(Task.objects.open()):
        engine.complete(task, by=manager)
    assert open_tasks(old) == ["Prüfung"]
    assert ending(new) == "Paid"


def test_the_difference_names_the_file_and_the_step_that_changed(claim):
    before = claim.setting
    claim.upload(expenses(review="Audit", limit=5))
    assert [change.text for change in difference.between(before, claim.setting)] == [
        "The BPMN file is changed.",
        "The file “risk.dmn” is changed.",
        "Rate: What the files say of it is changed.",
        "“Prüfung” is renamed “Audit”.",
    ]


def test_it_keeps_its_drawing_with_the_new_names_and_has_no_buttons(claim):
    claim.change("review", label="<Mine>")
    marks = Marks(links={START: "?node=start"})
    svg = Drawing(claim.setting).draw(marks, {Flow(START, "next"): "?add"})
    assert 'x="1450' in svg
    assert "&lt;Mine&gt;" in svg
    assert "?node=start" in svg
    assert "?add" not in svg


def test_its_shape_cannot_be_edited(claim):
    with pytest.raises(InvalidInput):
        claim.edit(edits.redirect, "review", {"next": "paid"}).save()


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-be", "utf-32"])
def test_files_are_the_same_however_they_were_saved(claim, encoding):
    before = claim.blueprint.as_text()
    saved = {n: c.decode().replace("\n", "\r\n").encode(encoding) for n, c in expenses().items()}
    assert claim.upload(saved).blueprint.as_text() == before


def test_a_file_in_the_encoding_that_it_declares_keeps_its_letters(claim):
    text = '<?xml version="1.0" encoding="ISO-8859-1"?>' + expenses("Größe")["claim.bpmn"].decode()
    assert claim.upload(text.encode("latin-1")).blueprint.node("review").label == "Größe"


TWO = file(REVIEW).replace(b"</process>", b'</process><process id="x"><task id="t"/></process>')


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"a.bpmn": b""}, "a.bpmn: The file is empty"),
        ({"a.bpmn": file(REVIEW)[:-9]}, "a.bpmn: The file is not well-formed"),
        ({"a.bpmn": b"<!DOCTYPE a [<!ENTITY b 'c'>]><a/>"}, "has a DTD"),
        ({"a.svg": b"<svg/>"}, "not BPMN"),
        ({"a.zip": b"PK\3\4"}, "Unpack it"),
        ({"a.bpmn": file(REVIEW), "b.form": b'{"components": ['}, "b.form: .* not valid JSON"),
        ({"a.bpmn": file(REVIEW), "b.bpmn": TWO}, "Choose one BPMN file"),
        ({"a.dmn": expenses()["risk.dmn"]}, "Choose the BPMN file too"),
        ({"a.bpmn": b" " * 4_000_000}, "limit of 3 MiB"),
        ({"a.bpmn": TWO}, "which of the file’s processes to use: w, x"),
        ({"a.bpmn": file('<complexGateway id="g" name="Vote"/>')}, "“Vote” is unsupported"),
        ({"a.bpmn": file("".join(f'<task id="t{n}"/>' for n in range(501)))}, "at most 500"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_upload_is_refused_with_its_cause(given, cause):
    with pytest.raises(InvalidInput, match=cause):
        Uploaded(given)


def test_one_of_several_processes_is_chosen_once_and_the_rest_are_named(manager):
    draft = Uploaded(file(REVIEW)).upload(TWO)
    assert draft.problems(errors=False) == [(START, "The file’s process “x” is no part of this.")]
    assert list(draft.upload(TWO, "x").upload(TWO).blueprint.by_id) == [START, "t"]


def options(**given):
    return f'xmlns:o="urn:django-orchestra:bpmn:1" o:options="{escape(json.dumps(given))}"'


def repeated(count):
    cardinality = f"<loopCardinality>{count}</loopCardinality>"
    return f"<multiInstanceLoopCharacteristics>{cardinality}</multiInstanceLoopCharacteristics>"


def reminder(cycle):
    event = '<boundaryEvent id="b" attachedToRef="review" cancelActivity="false">'
    return f"{REVIEW}{event}{timer('timeCycle', cycle)}</boundaryEvent>"


def loop_through(body, node="x"):
    gateways = '<startEvent id="s"/><exclusiveGateway id="g" default="g-e"/><endEvent id="e"/>'
    return file(gateways + body + flow_if("g", node, "${again}"), f"s {node} g e", MESSAGES)


MESSAGES = '<message id="m" name="own"/><message id="p" name="paid"/><signal id="sig" name="paid"/>'
LISTENER = ext('<c:executionListener event="start" class="os.system"/>')
SIGNAL = '<signalEventDefinition signalRef="sig"/>'


@pytest.mark.parametrize(
    ("body", "error"),
    [
        ('<serviceTask id="a" c:class="os.system"/>', "Choose which of the site’s steps"),
        ('<serviceTask id="a" c:delegateExpression="${pay}"/>', "Choose which"),
        ('<serviceTask id="a" c:type="external" c:topic="pay"/>', "Choose which"),
        (
            '<scriptTask id="a" scriptFormat="python"><script>1</script></scriptTask>',
            "Choose which",
        ),
        (f'<task id="a">{LISTENER}</task>', "runs no code of a file’s"),
        ('<task id="a"/><task id="b"/>' + flow_if("a", "b", "${bean.run()}"), "runs no code"),
        (f'<task id="a" {options(background=True, topic="pay")}/>', "option “background”"),
        (f'<userTask id="a" {options(permission="auth.add_user")}/>', "option “permission”"),
        (f'<endEvent id="a" {options(continue_as_new=True)}/>', "option “continue_as_new”"),
        (f'<userTask id="a" {options(users=["1"])}/>', "cannot be chosen here"),
        ('<userTask id="a"/>', "Choose who does this"),
        ('<userTask id="a" c:candidateGroups="board"/>', "no group “board”"),
        ('<userTask id="a" c:assignee="${x}" c:candidateGroups="board"/>', "no group “board”"),
        ('<userTask id="a" c:candidateGroups="${x}"/>', "works out a group"),
        ('<userTask id="a" c:candidateUsers="nobody"/>', "names “nobody”"),
        ('<callActivity id="a" calledElement="payroll"/>', "does not offer the workflow"),
        ('<callActivity id="audit" calledElement="${x}"/>', "works out which workflow"),
        (f'<callActivity id="a" calledElement="payroll" o:id="start" {options()}/>', "start event"),
        (f'<startEvent id="a" o:id=":begin" {options(kind="call", workflow="x")}/>', "start event"),
        ('<sendTask id="a" messageRef="p"/>', "own workflows wait for “paid”"),
        ('<receiveTask id="a" messageRef="p"/>', "own workflows wait for “paid”"),
        (f'<endEvent id="a">{SIGNAL}</endEvent>', "own workflows wait for “paid”"),
        (f'<task id="a">{zeebe(("input", "=facts.owner", "x"))}</task>', "“facts.owner”"),
        (f'<task id="a">{repeated(1001)}</task>', "at most 1000 times"),
        (
            f'<subProcess id="a">{repeated(9)}<task id="b">{repeated(9)}</task></subProcess>',
            "multi",
        ),
        (reminder("R/PT59S"), "at most once a minute"),
        (reminder("${often}"), "a plain cycle"),
        (f'<startEvent id="a">{timer("timeCycle", "R/PT5S")}</startEvent>', "Give its schedule"),
        ('<businessRuleTask id="a" c:decisionRef="risk"/>', "Upload the DMN file"),
    ],
    ids=lambda value: "" if value.startswith("<") else value,
)
def test_a_file_reaches_nothing_that_the_toolbox_does_not_offer(tools, flow, body, error):
    flow.begin.then(flow.receive("wait", "paid"))
    Workflow("payroll")
    assert error in Uploaded(file(body, outside=MESSAGES), tools).errors()


@pytest.mark.parametrize("source", ["=facts.salary", '=get value(facts, "sal" + "ary")', "=salary"])
def test_a_private_fact_can_be_tested_but_not_copied(source):
    tools = Toolbox("pay", facts=[], private_facts=["salary"])
    copied = Uploaded(file(f'<task id="a">{zeebe(("output", source, "x"))}</task>'), tools)
    assert "“salary” is private" in copied.errors()
    tested = file('<task id="a"/><task id="b"/>' + flow_if("a", "b", f"{source} > 1"))
    assert Uploaded(tested, tools).errors() == ""


@pytest.mark.parametrize(
    "component",
    [
        {"type": "text", "text": "{{salary}}"},
        {"type": "text", "text": "=string(this)"},
        {"type": "text", "text": "{{api_token}}"},
        question("salary"),
    ],
)
def test_a_form_cannot_show_what_is_private(manager, component):
    tools = Toolbox("pay", facts=[], private_facts=["salary"])
    text = json.dumps(form(component) | {"id": "f"}).replace("salary", "\\u0073alary")
    diagram = file(REVIEW.replace("/>", ' c:formRef="f"/>'))
    assert "is private" in Uploaded({"a.bpmn": diagram, "f.form": text.encode()}, tools).errors()


def test_a_file_cannot_give_a_task_to_another_tenants_user(settings, user):
    stranger = UserFactory()
    users = type(user)._default_manager
    settings.ORCHESTRA = {"TENANT_USERS": lambda tenant: users.filter(pk=user.pk)}
    task = '<userTask id="a" c:assignee="%s"/>'
    assert Uploaded(file(task % user.get_username()), tenant="acme").errors() == ""
    assert (
        "cannot be chosen" in Uploaded(file(task % stranger.get_username()), tenant="acme").errors()
    )
    Uploaded(file(task % "${who}"), tenant="acme").publish()
    instance = engine.start("claim", tenant="acme", variables={"who": stranger.get_username()})
    assert not Task.objects.actionable_by(stranger)
    assert Incident.objects.filter(instance=instance).exists()


def test_a_count_that_is_worked_out_is_bounded_when_it_runs():
    Uploaded(file(f'<task id="a">{repeated("${n}")}</task>')).publish()
    instance = engine.start("claim", variables={"n": 1001})
    assert "the limit for a design is 1,000" in Incident.objects.get(instance=instance).message


def wait(time):
    return f'<intermediateCatchEvent id="x">{timer("timeDuration", time)}</intermediateCatchEvent>'


def inside(body):
    return f'<subProcess id="x">{body}</subProcess>'


ECHO = '<sendTask id="a" messageRef="m"/><receiveTask id="b" messageRef="m"/>'


@pytest.mark.parametrize(
    ("body", "is_refused"),
    [
        ('<task id="x"/>', True),
        (wait("PT1S"), True),
        (wait("${soon}"), True),
        (inside('<task id="a"/>'), True),
        (inside(ECHO + '<sequenceFlow id="f" sourceRef="a" targetRef="b"/>'), True),
        (inside(repeated("${n}") + REVIEW), True),
        (wait("PT1M"), False),
        (inside(REVIEW), False),
        ('<receiveTask id="x" messageRef="m"/>', False),
    ],
    ids=range(9),
)
def test_a_loop_must_be_sure_to_wait(manager, body, is_refused):
    assert ("may never wait" in Uploaded(loop_through(body)).errors()) is is_refused


def test_a_loop_waits_at_a_join_if_one_of_its_branches_does(manager):
    body = f'<parallelGateway id="x"/>{REVIEW}<task id="t"/><parallelGateway id="j"/>'
    body += '<startEvent id="s"/><exclusiveGateway id="m"/><exclusiveGateway id="g" default="g-e"/>'
    body += '<endEvent id="e"/>' + flow_if("g", "m", "${again}")
    body += "".join(
        f'<sequenceFlow id="{a}{b}" sourceRef="{a}" targetRef="{b}"/>' for a, b in ("xt", "tj")
    )
    assert Uploaded(file(body, "s m x review j g e")).errors() == ""


def test_a_join_that_can_wait_for_ever_blocks_publishing(manager):
    body = f'<exclusiveGateway id="g" default="g-review"/>{REVIEW}<parallelGateway id="j"/>'
    draft = Uploaded(file(body + flow_if("g", "j", "${small}"), "g review j"))
    assert draft.problems() == [
        ("j", "A request can wait here for ever, for a path that it has not taken.")
    ]


def test_it_can_be_tried(claim, manager, user):
    moves = move("task", "review", by=manager), move("step", "pay")
    story = told(claim, script_of(user, *moves, answers=answers(amount=500)))
    assert "Paid" in story[-1]


def test_a_trial_passes_a_task_that_does_nothing(user):
    draft = Uploaded(file('<task id="a"/><endEvent id="e" name="Over"/>', "a e"))
    assert "Over" in told(draft, script_of(user))[-1]


def test_a_trial_asks_for_what_is_tested_after_a_message(user):
    body = '<receiveTask id="a" messageRef="m"/><exclusiveGateway id="g" default="g-no"/>'
    body += '<endEvent id="no"/><endEvent id="yes" name="Signed"/>' + flow_if("g", "yes", "${ok}")
    draft = Uploaded(file(body, "a g no", MESSAGES))
    assert "Signed" in told(draft, script_of(user, move("message", "a", ok="true")))[-1]


def test_a_timer_start_is_the_designs_schedule(manager):
    start = f'<startEvent id="s">{timer("timeCycle", "0 9 * * 1")}</startEvent>'
    design = Uploaded(file(start + REVIEW, "s review")).publish().design
    design.refresh_from_db()
    assert (design.cron, design.zone, design.has_start_form) == ("0 9 * * 1", "UTC", False)


def test_it_is_exported_and_imported_as_json_with_its_settings(claim, user):
    claim.change("review", people=only(user))
    read = files.read(files.export(claim.setting).encode(), "")
    assert read.blueprint.as_text() == claim.blueprint.as_text()


def test_an_imported_outline_cannot_hide_what_the_file_does(claim):
    exported = files.export(claim.setting).replace("</process>", "<task id='hidden'/></process>")
    with pytest.raises(InvalidInput, match="not those of the BPMN file"):
        files.read(exported.encode(), "")


def test_its_export_is_its_files_with_the_names_as_they_are_now(claim, tools):
    assert exports.as_files(claim.setting)["claim.bpmn"].decode() == claim.blueprint.upload.diagram
    claim.change("review", label="A & B", instructions="<Why>", form=form(question("why")))
    review = Uploaded(exports.as_files(claim.setting), tools).blueprint.node("review")
    assert (review.label, review.instructions) == ("A & B", "<Why>")
    assert review.form["components"] == [question("why")]


def test_a_built_table_is_exported_as_dmn_that_still_decides():
    built = with_table(LEVELS)
    written = exports.as_files(built.setting)
    assert list(written) == ["leave.bpmn", "start.form", "table.dmn"]
    Uploaded.upload(built, written).publish()
    assert engine.start("leave", variables={"amount": 500}).variables["level"] == "High"
    assert built.remarks == [
        "“Table” now decides as plain DMN: capitals count, and no row need fit."
    ]


def test_a_built_design_goes_to_the_modeller_and_comes_back_working(tools, manager, user):
    built = Sketch("claim", toolbox=tools).ask(question("days", "number"))
    built.add("choice").test("choice", when("days", "number", "above", "3"))
    own = {"people": MANAGERS, "excluded": People(requester=True), "due": Time(amount=2)}
    built.add(
        "approval",
        on=("choice", "way:1"),
        instructions="Why\x0b?",
        form=form(question("why")),
        **own,
    )
    built.add("notice", people=People(requester=True), text="Approved.")
    built.add("step", tool="pay", settings={"account": ("main",)})
    written = exports.as_files(built.setting)
    assert list(written) == ["claim.bpmn", "start.form", "approval.form"]
    Uploaded.upload(built, written).publish()
    assert built.blueprint.upload
    assert built.problems(errors=False) == []
    assert ending(engine.start("claim", variables={"days": 3}, by=user)) == "Done"
    long = engine.start("claim", variables={"days": 4}, by=user)
    engine.complete(long.tasks.get(), "approve", data={"why": "Fine"}, by=manager)
    assert ending(long) == "Done"
    assert (long.variables["why"], long.variables["paid_from"]) == ("Fine", "main")


def test_a_files_call_passes_on_no_private_answer(tools, manager):
    Sketch("audit").add("task", people=MANAGERS).publish()
    everything = ext('<c:in variables="all"/>')
    call = f'<callActivity id="call" calledElement="audit">{everything}</callActivity>'
    draft = Uploaded(file(REVIEW + call, "review call"), tools)
    draft.change("review", is_private=True, form=form(question("notes"))).publish()
    instance = engine.start("claim", variables={"amount": 5})
    engine.complete(instance.tasks.get(), data={"notes": "Unreliable"}, by=manager)
    assert instance.children.get().variables == {"amount": 5, "notes": None}


def test_what_bpmn_cannot_say_comes_back_in_a_new_design(tools):
    built = Sketch("claim", toolbox=tools).change(START, starters=("managers",), stage="New")
    built.add("task", people=MANAGERS, form=form(question("notes")))
    built.change("task", is_private=True, withdrawable=True, stage="Checking")
    again = Uploaded(exports.as_files(built.setting), tools).blueprint
    assert again.node("task").is_private
    assert again.node("task").withdrawable
    assert again.node("task").stage == "Checking"
    assert again.start.starters == ("managers",)
    built.change(START, is_offered=False, cron="0 9 * * 1", zone="Europe/Paris")
    start = Uploaded(exports.as_files(built.setting), tools).blueprint.start
    assert (start.is_offered, start.cron, start.zone) == (False, "0 9 * * 1", "Europe/Paris")


def test_an_uploaded_task_is_exported_as_private_as_it_now_is(claim, tools):
    for is_private in (True, False):
        claim.change("review", is_private=is_private)
        claim = Uploaded(exports.as_files(claim.setting), tools)
        assert claim.blueprint.node("review").is_private == is_private


@pytest.mark.parametrize("text", ["[", "[]", '{"is_private": "very"}', '{"kind": "end"}'])
def test_exported_settings_that_cannot_be_read_are_refused(text):
    own = f'xmlns:o="urn:django-orchestra:bpmn:1" o:design="{escape(text)}"'
    with pytest.raises(InvalidInput, match="“Review” has settings that cannot be read"):
        Uploaded(file(f'<userTask id="review" name="Review" {own}/>'))


def test_a_files_form_cannot_show_a_private_column_that_the_start_form_sets(manager):
    start_form = forms.modelform_factory(Contract, fields=["amount", "risk"])
    shown = form({"type": "text", "text": "{{risk}}"}) | {"id": "shown"}
    task = '<userTask id="review" c:candidateGroups="managers" c:formRef="shown"/>'
    files = {"a.bpmn": file(task), "shown.form": json.dumps(shown).encode()}
    draft = Uploaded(files, Toolbox("c", start_form=start_form, private_facts=["risk"]))
    assert "“risk” is private" in draft.errors()


def test_a_task_stays_private_if_a_newer_file_has_lost_that_setting(claim, tools):
    exported = exports.as_files(claim.change("review", is_private=True).setting)
    assert Uploaded(exported, tools).upload(expenses()).blueprint.node("review").is_private
