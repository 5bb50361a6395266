"""Each field of the external-task protocol works, or is refused by name."""

from datetime import timedelta
from decimal import Decimal

import pytest
from django.utils import timezone

from orchestra import ForEach, Retry, Workflow, engine
from orchestra.api.typed_values import date_text
from tests.api.external import define, fetch_fixture, post_fixture, start  # noqa: F401
from tests.helpers import fresh, incident, writes_nothing

pytestmark = pytest.mark.django_db

AGAIN = {"retries": 5, "retryTimeout": 0}
FILE = b"""<definitions xmlns="http://www.omg.org/spec/BPMN/20100524/MODEL"
  xmlns:c="http://camunda.org/schema/1.0/bpmn">
<process id="p" isExecutable="true" c:versionTag="v7"><startEvent id="b"/><endEvent id="e"/>
<serviceTask id="s" c:type="external" c:topic="print"><extensionElements>
  <c:properties><c:property name="paper" value="A4"/></c:properties>
  <c:inputOutput><c:inputParameter name="copies">${pages}</c:inputParameter></c:inputOutput>
</extensionElements></serviceTask>
<sequenceFlow id="f" sourceRef="b" targetRef="s"/><sequenceFlow id="g" sourceRef="s" targetRef="e"/>
</process></definitions>"""


def wrapped(**values):
    return {name: {"value": value} for name, value in values.items()}


def values_of(task):
    return {name: typed["value"] for name, typed in task["variables"].items()}


@pytest.fixture
def locked(flow, fetch):
    """The id of a locked job, and its instance."""
    define(flow, inputs="all", retry=Retry(5))
    instance = start(flow)
    return fetch()[0]["id"], instance


@pytest.mark.parametrize("body", ["null", "", "{}"])
def test_unlock_needs_no_body(locked, admin_client, fetch, body):
    url = f"/api/external-task/{locked[0]}/unlock"
    assert admin_client.post(url, body, "application/json").status_code == 204
    assert len(fetch()) == 1


def test_a_value_is_stored_as_the_type_that_it_names(locked, post):
    cases = [
        ("Boolean", "false", False),
        ("boolean", "TRUE", True),
        ("Integer", "42", 42),
        ("Integer", -(2**31), -(2**31)),
        ("Short", 7.0, 7),
        ("Long", str(2**63 - 1), 2**63 - 1),
        ("Double", "1.5", 1.5),
        ("Double", 2, 2.0),
        ("String", 42, "42"),
        ("String", True, "true"),
        ("Xml", "<a/>", "<a/>"),
        ("Long", None, None),
        ("Object", "[1]", [1]),
        (None, "42", "42"),
    ]
    info = {"transient": False, "serializationDataFormat": "application/json"}
    variables = {
        f"v{n}": {"type": kind, "value": value, "valueInfo": info}
        for n, (kind, value, _) in enumerate(cases)
    }
    exact = {"objectTypeName": "java.math.BigDecimal"}
    variables["price"] = {"type": "Object", "value": "1.10", "valueInfo": exact}
    id, instance = locked
    post(f"{id}/complete", variables=variables)
    stored = fresh(instance).variables
    assert [repr(stored[f"v{n}"]) for n in range(len(cases))] == [repr(c[2]) for c in cases]
    assert stored["price"] == Decimal("1.10")


def test_a_value_that_is_not_of_its_type_is_refused_on_every_route(locked, post):
    wrong = {
        "Long": ["abc", 2**63, "1e999999999", "1_0", True, [1]],
        "Integer": [2**31, 1.5, ""],
        "Short": [2**15],
        "Double": ["NaN", "1e999", 10**400, False],
        "Boolean": ["yes", 1],
        "String": [{}],
        "Xml": [1],
        "Null": [0],
        "Date": [1, "soon"],
        "Json": ["NaN"],
        "Bytes": [None],
    }
    cases = [({"type": kind, "value": v}, "zed") for kind, values in wrong.items() for v in values]
    java = {"serializationDataFormat": "application/x-java-serialized-object"}
    cases += [
        ({"value": 1, "valueInfo": {"transient": True}}, "transient"),
        ({"type": "Null", "valueInfo": {"transient": True}}, "transient"),
        ({"value": 1, "valueInfo": [1]}, "valueInfo"),
        ({"type": "Object", "value": "1234", "valueInfo": java}, "serializationDataFormat"),
    ]
    id, _ = locked
    with writes_nothing():
        for typed, named in cases:
            assert named in post(f"{id}/complete", 400, variables={"zed": typed})["message"], typed
        bad = {"x": {"type": "Long", "value": "abc"}}
        for route, field in [
            ("complete", "localVariables"),
            ("failure", "variables"),
            ("failure", "localVariables"),
            ("bpmnError", "variables"),
        ]:
            assert field in post(f"{id}/{route}", 400, **{field: bad})["errors"]


def test_the_next_attempt_gets_what_a_failure_sent(locked, post, fetch):
    id, instance = locked
    sent = {"variables": wrapped(how="slowly"), "localVariables": wrapped(page=3)}
    post(f"{id}/failure", errorMessage="No paper", errorDetails="Tray 2", **sent, **AGAIN)
    [task] = fetch()
    assert (task["errorMessage"], task["errorDetails"]) == ("No paper", "Tray 2")
    assert values_of(task) == {"how": "slowly", "hidden": 1, "page": 3}
    post(f"{task['id']}/failure", variables=wrapped(hidden=2), **AGAIN)
    [task] = fetch()
    assert (task["errorMessage"], task["errorDetails"]) == (None, "Tray 2")
    assert values_of(task) == {"how": "slowly", "hidden": 2, "page": 3}
    post(f"{task['id']}/failure", errorMessage="No ink", variables=wrapped(hidden=3))
    assert fresh(instance).variables == {"how": "slowly", "hidden": 3}
    engine.retry(incident(instance))
    assert fetch()[0]["errorMessage"] == "No ink"


def test_a_failure_is_no_part_of_the_next_step_or_of_another_item(flow, post, fetch):
    each = flow.external("each", "print", inputs="all", for_each=ForEach("pages"))
    flow.begin.then(each).then(flow.external("last", "print", inputs="all"))
    engine.start(flow, variables={"pages": [1, 2]})
    first, second = fetch()
    sent = {"variables": wrapped(tray=2), "localVariables": wrapped(line=3)}
    post(f"{first['id']}/failure", errorMessage="No paper", **sent, **AGAIN)
    post(f"{second['id']}/unlock")
    tasks = fetch()
    seen = {task["errorMessage"]: values_of(task).keys() & {"tray", "line"} for task in tasks}
    assert seen == {"No paper": {"tray", "line"}, None: set()}
    for task in tasks:
        post(f"{task['id']}/complete")
    [last] = fetch()
    assert last["errorMessage"] is None
    assert "line" not in last["variables"]


def test_an_input_that_a_failure_breaks_opens_an_incident(flow, post, fetch):
    define(flow, inputs={"share": "1 / hidden"})
    instance = start(flow)
    post(f"{fetch()[0]['id']}/failure", variables=wrapped(hidden=0), **AGAIN)
    assert "1 / hidden" in incident(instance).message


def test_any_error_text_is_taken_and_is_cut_and_masked(locked, post, fetch):
    id, instance = locked
    long = "Refused open-sesame \0\ud800" + "x" * 1_100_000
    secret = wrapped(password="open-sesame")
    post(f"{id}/failure", errorMessage=long, errorDetails=long, localVariables=secret, **AGAIN)
    [task] = fetch()
    assert task["errorMessage"].startswith("Refused ***")
    assert task["errorDetails"].startswith("Refused ***")
    assert len(task["errorMessage"]) <= 2_000
    assert len(task["errorDetails"]) <= 20_000
    post(f"{task['id']}/bpmnError", errorCode="jammed", errorMessage=long)
    assert fresh(instance).end_node == "jammed"


def test_a_jobs_time_of_creation_outlasts_its_attempts(flow, post, fetch, workflows):
    define(flow)
    start(flow)
    began = date_text(timezone.now())
    workflows.advance(timedelta(hours=1))
    post(f"{fetch()[0]['id']}/failure", **AGAIN)
    assert fetch()[0]["createTime"] == began


def test_a_fetch_takes_only_the_jobs_that_its_filters_match(flow, post, fetch):
    def found(**filters):
        tasks = fetch(**filters)
        for task in tasks:
            post(f"{task['id']}/unlock")
        return {names[task["processInstanceId"]] for task in tasks}

    define(flow)
    define(other := Workflow("other"))
    started = {"plain": start(flow), "ours": start(flow, tenant="ours"), "other": start(other)}
    names = {str(instance.pk): name for name, instance in started.items()}
    version = started["other"].version_id
    assert found(processDefinitionKey="other") == {"other"}
    assert found(processDefinitionKey="OTHER") == set()
    assert found(processDefinitionKeyIn=["w", "none"]) == {"plain", "ours"}
    assert found(processDefinitionKey="other", processDefinitionKeyIn=["w"]) == set()
    assert found(processDefinitionId=version) == {"other"}
    assert found(processDefinitionIdIn=[version], processDefinitionKey="w") == set()
    assert found(tenantIdIn=["ours", "theirs"]) == {"ours"}
    assert found(withoutTenantId=True) == {"plain", "other"}
    unset = {
        "businessKey": None,
        "processVariables": {},
        "tenantIdIn": [],
        "withoutTenantId": False,
    }
    assert found(**unset) == {"plain", "ours", "other"}
    engine.pause(workflow="other")
    assert found(processDefinitionKeyIn=["w", "other"]) == {"plain", "ours"}


def test_a_filter_reaches_no_other_tenant(flow, fetch, settings):
    define(flow)
    for tenant in ("", "ours", "theirs"):
        start(flow, tenant=tenant)
    settings.ORCHESTRA = {"TENANT_RESOLVER": lambda request: "ours"}
    assert fetch(withoutTenantId=True) == []
    assert [task["tenantId"] for task in fetch(tenantIdIn=["ours", "theirs"])] == ["ours"]


def test_priority_holds_across_topics(flow, post):
    define(flow)
    (other := Workflow("other")).begin.then(other.external("s", "post"))
    for priority in range(-2, 4):
        start(other if priority % 2 else flow, priority=priority)
    topics = [{"topicName": name, "lockDuration": 1_000} for name in ("print", "post")]
    tasks = post("fetchAndLock", 200, maxTasks=5, usePriority=True, topics=topics)
    assert [task["priority"] for task in tasks] == [3, 2, 1, 0, -1]


def test_a_fetch_needs_no_topic(post):
    assert post("fetchAndLock", 200, maxTasks=1, sorting=[]) == []


def test_named_inputs_are_local(flow, fetch):
    define(flow)
    start(flow, "fast")
    assert values_of(fetch(localVariables=True)[0]) == {"how": "fast"}


def test_a_files_task_has_its_properties_tag_and_local_variables(fetch):
    flow = Workflow.from_bpmn(FILE, external=True)
    engine.start(flow, variables={"pages": 2})
    [task] = fetch(includeExtensionProperties=True, localVariables=True)
    assert task["extensionProperties"]["paper"] == "A4"
    assert task["processDefinitionVersionTag"] == "v7"
    assert values_of(task) == {"copies": 2}


@pytest.mark.parametrize("external", [True, False])
def test_the_check_warns_of_properties_that_no_worker_gets(external):
    warnings = Workflow.from_bpmn(FILE, external=external)._draft.from_a_file.warnings
    assert any("properties" in str(warning) for warning in warnings) is not external


def test_a_field_that_would_be_ignored_is_refused_by_name(locked, post, fetch):
    id, _ = locked
    filters = {"businessKey": "k", "processVariables": {"a": 1}, "processDefinitionVersionTag": "1"}
    sorting = [{"sortBy": "createTime", "sortOrder": "desc"}]
    with writes_nothing():
        for name, value in filters.items():
            assert f"{name}: This is not supported" in fetch(400, **{name: value})["message"]
        assert "withoutTenantId" in fetch(400, withoutTenantId=True, tenantIdIn=["a"])["message"]
        assert "sorting" in post("fetchAndLock", 400, maxTasks=1, sorting=sorting)["errors"]
        assert "'variables'" in post(f"{id}/complete", 400, varables=wrapped(a=1))["message"]
        assert "workerId" in post(f"{id}/complete", 400, workerId="another")["message"]


def test_the_protocols_other_operations_are_refused_in_json(locked, post, admin_client):
    id, _ = locked
    for method, paths in {
        "get": ["", "/count", "/topic-names", f"/{id}", f"/{id}/errorDetails"],
        "post": ["", "/count", "/retries-async", f"/{id}/complete/"],
        "put": ["/retries", f"/{id}/retries", f"/{id}/priority"],
    }.items():
        for path in paths:
            response = getattr(admin_client, method)(f"/api/external-task{path}")
            assert response.status_code == 400, path
            assert f"{path}' is not supported" in response.json()["message"]
    assert "no external task '7'" in post("7/complete", 404)["message"]
