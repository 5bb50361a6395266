"""A file's business rule tasks and forms, bound to the files beside it."""

import json
from decimal import Decimal
from html import escape

import pytest
from django import forms
from django.core.files.uploadedfile import SimpleUploadedFile
from django.core.management import call_command

from orchestra import Decisions, Workflow, engine
from orchestra.checks import check_workflows
from orchestra.definition.catalogue import catalogue
from orchestra.exceptions import Conflict
from orchestra.formats import checking
from orchestra.reading.inbox import rows
from tests.factories import people
from tests.formats.bpmn.drawing import flow_if, said
from tests.formats.bpmn.test_running import ext, file
from tests.helpers import events, fresh, incident
from tests.inbox.visiting import as_user, words

pytestmark = pytest.mark.django_db
FORM = {
    "id": "ask",
    "components": [{"type": "number", "key": "days", "label": "Days", "validate": {"min": 1}}],
}
INLINE = ext('<c:formData><c:formField id="days" label="Days" type="long"/></c:formData>')


def levels(policy="FIRST", limit=1000):
    def rule(test, level):
        return (
            f"<rule><inputEntry><text>{escape(test)}</text></inputEntry>"
            f'<outputEntry><text>"{level}"</text></outputEntry></rule>'
        )

    return (
        '<definitions xmlns="https://www.omg.org/spec/DMN/20191111/MODEL/" namespace="urn:t">'
        f'<decision id="level" name="Approval level"><decisionTable hitPolicy="{policy}">'
        '<input label="Total"><inputExpression><text>total</text></inputExpression></input>'
        f'<output name="who"/>{rule(f">= {limit}", "director")}'
        f"{rule('> 0', 'manager')}</decisionTable></decision></definitions>"
    ).encode()


def deciding(source):
    flow = Workflow("w", replace=True)
    flow.begin.then(flow.wait("w0")).then(
        flow.decide("d", Decisions.from_dmn(source), "Approval level", into="level")
    )
    return flow


def decided(total):
    instance = engine.start("w", variables={"total": total})
    engine.signal(instance.tokens.live().get())
    return fresh(instance)


def test_a_decision_is_recorded_and_shown_with_its_rule_marked(admin_client):
    deciding(levels())
    instance = decided(Decimal("999.99"))
    assert instance.variables["level"] == "manager"
    assert events(instance, "step_completed")[0].data["tables"][0]["rules"] == [2]
    url = f"/admin/orchestra/instance/{instance.pk}/change/"
    page = admin_client.get(url)
    assert "Approval level: rule 2 matched." in words(page)
    assert page.text.count('class="matched"') == 1
    assert "manager" in page.text.partition('class="matched"')[2].partition("</tr>")[0]

    deciding(levels(limit=500))
    assert "The table has changed since then" in words(admin_client.get(url))


def test_an_input_of_the_wrong_type_is_named_in_the_timeline_and_beside_its_column(admin_client):
    deciding(levels().replace(b"urn:t", b"http://camunda.org/schema/1.0/dmn"))
    page = words(admin_client.get(f"/admin/orchestra/instance/{decided('20').pk}/change/"))
    assert "'Approval level' could not test its input 'Total', which is a string" in page
    assert "Total It was a string. Rules that could not test it did not match." in page


def test_the_table_that_is_deployed_now_decides():
    instance = engine.start(deciding(levels()), variables={"total": 700})
    version = catalogue.find("w").version
    deciding(levels(limit=500))
    assert catalogue.find("w").version == version
    engine.signal(instance.tokens.live().get())
    assert fresh(instance).variables["level"] == "director"


def test_a_broken_hit_policy_is_an_incident_that_a_corrected_table_mends():
    deciding(levels("UNIQUE"))
    instance = decided(2000)
    assert "Approval level" in incident(instance).message
    assert "level" not in instance.variables
    deciding(levels())
    engine.retry(incident(instance))
    assert fresh(instance).variables["level"] == "director"


def test_a_decision_that_is_not_there_fails_the_check(flow):
    flow.begin.then(flow.decide("d", Decisions.from_dmn(levels()), "levl"))
    [error] = check_workflows()
    assert error.hint == "Did you mean 'level'?"


@pytest.mark.parametrize(
    ("shape", "policy", "total", "expected"),
    [
        ("singleEntry", "FIRST", 5, "manager"),
        ("singleEntry", "FIRST", 0, None),
        ("singleResult", "FIRST", 5, {"who": "manager"}),
        ("collectEntries", "COLLECT", 2000, ["director", "manager"]),
        ("", "FIRST", 5, [{"who": "manager"}]),
        ("", "COLLECT", 0, []),
    ],
)
def test_camunda_7_gives_a_result_in_the_shape_that_is_asked_for(shape, policy, total, expected):
    task = '<businessRuleTask id="d" c:decisionRef="level" c:resultVariable="r"'
    source = file(f'{task} c:mapDecisionResult="{shape}"/>')
    flow = Workflow.from_bpmn(source, decisions=levels(policy))
    assert check_workflows() == []
    assert engine.start(flow, variables={"total": total}).variables["r"] == expected


def test_zeebe_calls_a_decision_from_a_folder_and_a_handler_wins(tmp_path):
    (tmp_path / "levels.dmn").write_bytes(levels())
    called = ext('<z:calledDecision decisionId="level" resultVariable="r"/>')
    source = file(f'<businessRuleTask id="d">{called}</businessRuleTask>')
    assert "decisions=" in said(source, "needs")["d"]
    flow = Workflow.from_bpmn(source, decisions=tmp_path)
    assert engine.start(flow, variables={"total": 5}).variables["r"] == "manager"
    flow = Workflow.from_bpmn(source, decisions=tmp_path, name="own")
    flow.handler("d")(lambda ctx: "own")
    assert engine.start(flow).variables == {"r": "own"}


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "a.form").write_text(json.dumps(FORM))
    return tmp_path


@pytest.mark.parametrize(
    "body",
    [
        '<userTask id="t" c:formRef="ask"/>',
        '<userTask id="t" c:formKey="camunda-forms:deployment:a.form"/>',
        f'<userTask id="t">{INLINE}</userTask>',
        f"""<userTask id="t">{ext('<z:formDefinition formId="ask"/>')}</userTask>""",
        ext(f'<z:userTaskForm id="f">{json.dumps(FORM)}</z:userTaskForm>')
        + '<userTask id="t"><extensionElements><z:formDefinition formKey="camunda-forms:bpmn:f"/>'
        "</extensionElements></userTask>",
    ],
)
def test_a_form_applies_only_on_request_and_a_handler_wins(body, folder, user):
    assert "which is not shown" in said(file(body), "warnings")["t"]
    assert engine.task_form(engine.start(Workflow.from_bpmn(file(body))).tasks.get()) is None

    instance = engine.start(Workflow.from_bpmn(file(body), forms=folder, replace=True))
    assert check_workflows() == []
    as_user(user).post(f"/inbox/tasks/{instance.tasks.get().pk}/", {"days": "3"})
    assert fresh(instance).variables == {"days": 3}

    flow = Workflow.from_bpmn(file(body), forms=folder, replace=True)
    flow.handler("t", role="form")(forms.Form)
    assert type(engine.task_form(engine.start(flow).tasks.get())) is forms.Form


BAD_FORMS = {
    "not valid JSON": json.dumps(FORM)[:-1] + ",}",
    "500 components": json.dumps(FORM | {"components": [{"type": "spacer"}] * 501}),
    "not a number": json.dumps(FORM).replace('"min": 1', '"min": "one"'),
    "none of those given": json.dumps(FORM | {"id": "other"}),
}


@pytest.mark.parametrize("cause", BAD_FORMS)
def test_a_form_that_cannot_be_had_fails_the_check_and_holds_its_task(cause, folder, user):
    source = file('<userTask id="t" c:formRef="ask"/>')
    (folder / "a.form").write_text(BAD_FORMS[cause])
    task = engine.start(Workflow.from_bpmn(source, forms=folder)).tasks.get()
    [error] = check_workflows()
    assert error.id == "orchestra.E013"
    assert cause in error.msg
    assert cause in checking.check(source, forms=folder)[0].findings.problems[0].message

    with pytest.raises(Conflict, match=cause):
        engine.complete(task, by=user)
    client, page = as_user(user), f"/inbox/tasks/{task.pk}/"
    assert client.get("/inbox/").status_code == 200
    assert not rows.needs_no_form(task)
    assert client.get(page).status_code == 409
    assert client.post(page).status_code == 409
    assert client.get("/api/tasks/").status_code == 200
    refusal = client.post(f"/api/tasks/{task.pk}/complete/", {}, "application/json")
    assert refusal.status_code == 409
    assert task.instance.tasks.open().exists()

    (folder / "a.form").write_text(json.dumps(FORM))
    Workflow.from_bpmn(source, forms=folder, replace=True)
    engine.complete(fresh(task), data={"days": 2}, by=user)
    assert fresh(task.instance).variables == {"days": 2}


@pytest.mark.parametrize("tag", ["userTask", "startEvent"])
def test_a_form_of_your_own_replaces_one_that_cannot_be_had(tag):
    source = file(f'<{tag} id="t" c:formRef="ask"/>')
    Workflow.from_bpmn(source, forms=True)
    assert [error.id for error in check_workflows()] == ["orchestra.E013"]
    flow = Workflow.from_bpmn(source, forms=True, start_form=forms.Form, replace=True)
    if tag == "userTask":
        flow.handler("t", role="form")(forms.Form)
    assert check_workflows() == []


def test_a_page_of_another_application_is_only_a_warning():
    Workflow.from_bpmn(file('<userTask id="t" c:formKey="embedded:app:a.html"/>'), forms=True)
    assert [message.id for message in check_workflows()] == ["orchestra.W011"]


def test_a_table_that_cannot_be_read_fails_the_check_and_stops_its_step():
    source = file('<businessRuleTask id="d" c:decisionRef="level"/>')
    instance = engine.start(Workflow.from_bpmn(source, decisions=levels(limit="1 +")))
    [error] = [message for message in check_workflows() if message.is_serious()]
    assert "cannot run the decision 'Approval level'" in error.msg
    assert incident(instance).node == "d"


@pytest.mark.parametrize(
    ("starters", "expected"),
    [
        ("", [True, True]),
        ('c:candidateStarterGroups="hr"', [True, False]),
        ('c:candidateStarterUsers="someone"', [False, False]),
    ],
)
def test_a_start_form_is_offered_to_no_more_people_than_the_file_says(starters, expected):
    source = file(f'<startEvent id="s">{INLINE}</startEvent><userTask id="t"/>', "s t")
    Workflow.from_bpmn(source.replace(b'id="w"', f'id="w" {starters}'.encode()), forms=True)
    users = [*people("clerk", groups=["hr"]), *people("other")]
    pages = [as_user(user).get("/inbox/new/w/") for user in users]
    assert [page.status_code == 200 for page in pages] == expected


def test_the_command_takes_decisions_and_forms(folder, capsys):
    (folder / "levels.dmn").write_bytes(levels())
    body = '<businessRuleTask id="d" c:decisionRef="level"/><userTask id="t" c:formRef="ask"/>'
    (path := folder / "w.bpmn").write_bytes(file(body, "d t"))
    call_command("orchestra_bpmn", "check", path)
    assert "Code: 'd' needs a function, or decisions=" in capsys.readouterr().out
    call_command("orchestra_bpmn", "check", path, "--decisions", folder, "--forms", folder)
    heading, gap = capsys.readouterr().out.splitlines()
    assert heading == "w: 2 nodes, 1 flows"
    assert "no rule matches total = -1" in gap


def checked(client, source, *companions):
    others = [SimpleUploadedFile(name, content) for name, content in companions]
    upload = {"file": SimpleUploadedFile("w.bpmn", source), "companions": others}
    return client.post("/admin/orchestra/workflowversion/preview/", upload)


def test_the_page_gives_a_verdict_and_marks_each_element_by_name(admin_client):
    body = '<businessRuleTask id="Task_1" name="Pick &lt;b&gt;" c:decisionRef="level"/>'
    body += '<userTask id="Task_2" name="Ask" c:formRef="ask"/>'
    source = file(body, "Task_1 Task_2")
    page = checked(admin_client, source)
    assert "It can run once a developer has written one function." in words(page)
    assert "“Pick <b>” needs a function" in words(page)
    assert "<b>”" not in page.text
    assert "@flow.handler('Task_1')" in words(page)
    assert 'has-needs" data-node="Task_1"' in page.text
    assert 'has-warnings" data-node="Task_2"' in page.text

    given = [("levels.dmn", levels()), ("a.form", json.dumps(FORM).encode())]
    verdict = "It can run, but its decision tables need a look."
    assert verdict in words(checked(admin_client, source, *given))
    other = ("b.form", json.dumps(FORM | {"id": "other"}).encode())
    assert 'has-problems" data-node="Task_2"' in checked(admin_client, source, other).text
    given[0] = ("levels.dmn", levels().replace(b"&gt; 0", b"-"))
    assert "It can run, and needs no code." in words(checked(admin_client, source, *given))
    assert "not well-formed" in words(checked(admin_client, source, ("a.dmn", b"<")))
    assert "cannot run as it is drawn" in words(
        checked(admin_client, file('<complexGateway id="g"/>'))
    )


def test_the_page_names_elements_and_not_other_text_that_equals_an_id(admin_client):
    body = '<businessRuleTask id="pick" name="Pick" c:decisionRef="level"/>'
    body += '<task id="level" name="Flatten"/>'
    page = words(checked(admin_client, file(body, "pick level")))
    assert "“Pick” needs a function, or decisions= with the decision 'level'" in page


def test_the_page_tells_how_a_deadlock_comes_about(admin_client):
    body = '<exclusiveGateway id="Gateway_1" name="Urgent?" default="Gateway_1-b"/><task id="a"/>'
    body += '<task id="b"/><parallelGateway id="Gateway_2" name="Both done"/>'
    body += flow_if("Gateway_1", "a", "=urgent")
    body += '<sequenceFlow id="f" sourceRef="a" targetRef="Gateway_2"/>'
    page = checked(admin_client, file(body, "Gateway_1 b Gateway_2"))
    assert "it may never finish" in words(page)
    assert "“Urgent?” takes its" in words(page)
    assert "“Both done” never gets a token" in words(page)
    assert 'has-deadlocks" data-node="Gateway_2"' in page.text
