"""The check finds a call with a wrong name or wrong arguments, wherever it stands."""

import pytest

from orchestra import Lane, Workflow
from orchestra.checks import check_workflows
from orchestra.core.expressions import FEEL, JUEL, checked
from orchestra.core.graph.document import Flow
from orchestra.core.values.mistakes import Mistake
from orchestra.formats import dmn
from tests.formats.bpmn.drawing import choice, said
from tests.formats.dmn.files import CAMUNDA_7, CAMUNDA_8, FLOWABLE, decision, literal, load, table
from tests.formats.forms.making import camunda, field

WRONG_IN_FEEL = [
    ("uper case(a)", "no function 'uper case'"),
    ("decimal(a)", "decimal() cannot be called with 1 argument"),
    ("today(a)", "today() cannot be called with 1 argument"),
    ("max()", "max() cannot be called with 0 arguments"),
    ("decimal(n: a, digits: 2)", "cannot be called with 'n', 'digits'"),
    ("decimal(n: a)", "cannot be called with 'n'"),
    ("for x in a return [count(x, 1)]", "count() cannot be called with 2 arguments"),
    ("{count: count(a), b: count(a, 1)}", "count() cannot be called with 2 arguments"),
    ("{f: function(x) x, r: f(1, 2)}", "f() cannot be called with 2 arguments"),
    ("{f: function(x) x, r: f(y: 1)}", "f() cannot be called with 'y'"),
    ("(function(x) x)()", "cannot be called with 0 arguments"),
    ("{price: 1, r: price(2)}", "no function 'price'"),
    ("[{f: function() 1}, f()]", "no function 'f'"),
    ("count([a.items.size()])", "no function 'size'"),
]


def problems_of(*parts, **options):
    return " ".join(dmn.find(load(*parts, **options), "d").problems)


def warnings_of(*parts):
    return " ".join(dmn.find(load(*parts), "d").warnings)


@pytest.mark.parametrize(("text", "words"), WRONG_IN_FEEL)
class TestFeel:
    def test_in_a_diagram(self, text, words):
        assert words in said(choice(f"={text}"), "problems")["g-yes"]

    def test_in_a_cell_for_camunda(self, text, words):
        logic = table("a", "out", f"{text} | 1")
        assert words in problems_of(decision("d", logic), dialect=CAMUNDA_8)

    def test_in_a_standard_decision(self, text, words):
        assert words in warnings_of(decision("d", literal(text)))

    def test_in_a_form(self, text, words):
        [warning] = camunda(field("textfield", "x", hide=f"={text}")).warnings
        assert words in warning


@pytest.mark.parametrize(
    "text",
    [
        "max(1, 2, 3) + max(list: a) + floor(a) + floor(n: a)",
        'number(from: "1,5", decimal separator: ",")',
        "{count: function(a, b) a, r: count(1, 2)}",
        "{f: function(a, b) g(a), g: function(a) f(b: a), r: f(1, 2)}",
        "{apply: function(f) f(1, 2), tools: {g: function() 1}, r: tools.g()}",
        "[{f: function() 1}][f() = 1]",
        "for f in [function() 1] return f()",
    ],
)
def test_a_call_that_can_work_passes(text):
    assert checked(FEEL + text).wrong_call is None


def test_the_hint_lists_the_ways_to_call():
    with pytest.raises(Mistake) as raised:
        checked(FEEL + "substring(a)")
    assert raised.value.hint == "Write substring(string, start position, [length])."


def test_a_parameter_name_that_only_camunda_has_is_wrong_in_a_standard_file():
    assert "abs() cannot be called" in warnings_of(decision("d", literal("abs(number: 1)")))


FEE = f"""<businessKnowledgeModel id="fee" name="fee"><encapsulatedLogic>
    <formalParameter name="amount"/>{literal("amount / 10")}
    </encapsulatedLogic></businessKnowledgeModel>"""
NEEDS_FEE = '<knowledgeRequirement><requiredKnowledge href="#fee"/></knowledgeRequirement>'
BINDING = f'<binding><parameter name="total"/>{literal("1")}</binding>'


@pytest.mark.parametrize(
    ("logic", "words"),
    [
        (literal("fee(1, 2)"), "fee() cannot be called with 2 arguments"),
        (f"<invocation>{literal('fee')}{BINDING}</invocation>", "cannot be called with 'total'"),
        (f"<invocation>{literal('fe')}{BINDING}</invocation>", "Did you mean 'fee'?"),
    ],
)
def test_a_call_of_a_knowledge_model_is_checked(logic, words):
    assert words in warnings_of(decision("d", NEEDS_FEE + logic), FEE)


def test_a_java_method_in_a_feel_cell_is_a_problem():
    logic = table("a", "out", 'cellInput.startsWith("x") | 1')
    assert "no function 'startsWith'" in problems_of(decision("d", logic), dialect=CAMUNDA_7)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("lenn(a)", "no function 'lenn'"),
        ("a.size(1)", ".size() is given 1 arguments"),
        ("date:addDate(a)", "date:addDate() is given 1 arguments"),
        ("a.contains(part = 'x')", "no argument named 'part'"),
    ],
)
def test_juel_is_checked_in_a_cell_and_in_a_diagram(text, words):
    logic = table("a", "out", f"${{{text}}} | 1")
    assert words in problems_of(decision("d", logic), dialect=FLOWABLE)
    assert text in said(choice(f"${{{text}}}"), "needs")["g-yes"]
    with pytest.raises(Mistake):
        checked(JUEL + text)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("lenn(a)", "no function 'lenn'"),
        ("len(a, b)", "given 2 arguments"),
        ("1 + max(a, default=0)", "no argument named 'default'"),
    ],
)
@pytest.mark.parametrize("place", ["value", "description", "notice", "lane"])
def test_our_own_language_is_checked_in_a_workflow(text, words, place):
    flow = Workflow("calls", lane=Lane(1, key=text) if place == "lane" else None)
    in_text = {place: f"It is ${{{text}}}."}
    first = flow.assign("set", {"total": text if place == "value" else "1"})
    task = flow.task("ask", groups=["staff"], description=in_text.get("description", "${a b}"))
    flow.begin.then(first).then(task).then(flow.notify("tell", "who", in_text.get("notice", "Hi")))
    [error] = [each for each in check_workflows() if each.obj == "calls" and each.is_serious()]
    assert words in error.msg


@pytest.mark.parametrize("text", [FEEL + "count(a, b)", "contains(a, b = 1)"])
def test_a_stored_version_with_a_wrong_call_still_loads(text):
    assert Flow.model_validate({"source": "a", "target": "b", "when": text}).when == text
