"""An expression means what it means to the engine that the file was drawn for."""

import pytest

from orchestra import Workflow, engine
from orchestra.exceptions import DefinitionError
from tests.factories import people
from tests.formats.bpmn.drawing import choice, run, said, zeebe
from tests.formats.bpmn.test_files import assert_round_trip
from tests.formats.bpmn.test_running import ext, file
from tests.helpers import fresh, incident, status

pytestmark = pytest.mark.django_db
ORDER = {"lines": [{"sum": 5, "sku": "a"}, {"sum": 50, "sku": "b"}], "note": None}


def value_of(source, **variables):
    instance = run(file(f'<task id="t">{zeebe(("output", source, "it"))}</task>'), **variables)
    return instance.variables["it"]


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("=approvers[1]", "alice"),
        ("=0.1 + 0.2 = 0.3", True),
        (r'="\d"', r"\d"),
        ("=coupon != null", False),
        ("=order.lines[sum > 10].sku", ["b"]),
        ("=if is defined(order.lines) then count(order.lines) else 0", 2),
        ("={half: 3 / 2, whole: half * 2}", {"half": 1.5, "whole": 3}),
        ('=[time("09:00:00"), duration("P1M")]', ["09:00:00", "P1M"]),
    ],
)
def test_feel(source, expected):
    assert value_of(source, approvers=["alice", "bob"], order=ORDER) == expected


def test_a_whole_number_becomes_an_int():
    assert type(value_of("=1.5 * 2")) is int


def test_a_condition_that_is_null_is_an_incident_that_says_why_and_keeps_secrets():
    message = incident(run(choice("=amount > token"), token="hunter22")).message
    assert "`amount > token` failed: expected true or false, but got null" in message
    assert "hunter22" not in message


def test_a_conditional_event_waits_for_its_variable():
    condition = "<conditionalEventDefinition><condition>=stock > 0</condition>"
    body = f'<intermediateCatchEvent id="c">{condition}</conditionalEventDefinition>'
    instance = run(file(f"{body}</intermediateCatchEvent>"))
    assert not instance.incidents.exists()
    engine.set_variables(instance, {"stock": 1})
    assert status(instance) == "completed"


def test_a_file_may_declare_feel_for_all_its_expressions():
    declared = b'<definitions expressionLanguage="https://www.omg.org/spec/DMN/20191111/FEEL/" '
    source = choice("Loan amount in [1..10]").replace(b"<definitions ", declared)
    assert run(source, **{"Loan amount": 10}).end_node == "yes"
    assert run(choice("some x in xs satisfies x", 'language="feel"'), xs=[True]).end_node == "yes"


def test_what_follows_an_equals_sign_is_feel_though_our_own_language_could_read_it():
    assert run(choice("=xs[0] = null and xs[1] = 1"), xs=[1]).end_node == "yes"
    assert "cannot be read" in said(choice("=a == 1"), "problems")["g-yes"]


def test_feel_can_be_asked_for_in_a_file_that_does_not_declare_it():
    flow = Workflow.from_bpmn(choice("xs[0] = null and xs[1] = 1"), language="feel")
    assert engine.start(flow, variables={"xs": [1]}).end_node == "yes"
    with pytest.raises(DefinitionError, match="Give 'feel'"):
        Workflow.from_bpmn(choice("=true"), language="juel")


def test_a_mistake_is_blamed_on_its_flow():
    assert "cannot be read" in said(choice("=if a then"), "problems")["g-yes"]
    assert "no function 'frob'" in said(choice("=frob(a)"), "problems")["g-yes"]


@pytest.mark.parametrize(
    "condition",
    [
        "ok == 'true' && 'TRUE' && !nothing",
        "count > '9' && '1' + '2' == 3 && nothing + 1 == 1",
        "!(nothing > 1) && !(nothing <= 1)",
        "empty order.note && empty unset && not empty order.lines && empty ''",
        "order.gone.deeper == null && order.lines[7] == null && !defined(order.gone)",
        "(count gt 5 ? 'many' : 'few') eq 'many'",
        "7 div 2 == 3.5 and -7 mod 2 == -1",
        "dateTime() == now() and len(order.lines) == 2",
    ],
)
def test_juel(condition):
    instance = run(choice(f"${{{condition}}}"), ok=True, nothing=None, count=10, order=ORDER)
    assert instance.end_node == "yes"


def test_a_variable_that_is_not_set_is_still_an_incident_in_juel():
    assert "no variable 'ok'" in incident(run(choice("${ok}"))).message


def test_text_with_placeholders_names_a_group():
    [lawyer] = people("lawyer", groups=["acmeLegal"])
    instance = run(file('<userTask id="t" c:candidateGroups="${firm}Legal"/>'), firm="acme")
    assert list(instance.tasks.get().candidates()) == [lawyer]


def test_camundas_lists_and_maps():
    entry = '<c:entry key="to"><c:list><c:value>${who}</c:value><c:value>x}</c:value></c:list>'
    parameter = f'<c:outputParameter name="mail"><c:map>{entry}</c:entry></c:map>'
    body = ext(f"<c:inputOutput>{parameter}</c:outputParameter></c:inputOutput>")
    instance = run(file(f'<task id="t">{body}</task>'), who="a")
    assert instance.variables["mail"] == {"to": ["a", "x}"]}


def test_dotted_targets_set_members_and_keep_the_others():
    maps = zeebe(
        ("input", "=1", "order.a.b"),
        ("input", "text", "order.c"),
        ("output", "=order", "seen"),
        ("output", "=2", "kept.inner.two"),
    )
    kept = {"one": 1, "inner": {"three": 3}}
    variables = run(file(f'<task id="t">{maps}</task>'), order={"id": 7}, kept=kept).variables
    assert variables["seen"] == {"a": {"b": 1}, "c": "text"}
    assert variables["order"] == {"id": 7}
    assert variables["kept"] == {"one": 1, "inner": {"three": 3, "two": 2}}


@pytest.mark.parametrize(
    "task",
    [
        '<scriptTask id="t"><extensionElements><z:script expression="=n * 2" resultVariable="r"/>'
        "</extensionElements></scriptTask>",
        '<scriptTask id="t" scriptFormat="feel" c:resultVariable="r"><script>n * 2</script>'
        "</scriptTask>",
        '<serviceTask id="t" c:expression="${n * 2}" c:resultVariable="r"/>',
    ],
)
def test_a_task_that_is_only_an_expression_runs_and_a_handler_still_wins(task):
    assert said(file(task), "needs") == said(file(task), "warnings") == {}
    assert run(file(task), n=2).variables["r"] == 4
    flow = Workflow.from_bpmn(file(task), replace=True)
    flow.handler("t")(lambda ctx: "own")
    assert fresh(engine.start(flow)).variables == {"r": "own"}


@pytest.mark.parametrize("condition", ["=xs[1] in [1..2]", "${empty xs}"])
def test_an_export_keeps_the_language(condition):
    Workflow.from_bpmn(choice(condition))
    assert_round_trip("w")
