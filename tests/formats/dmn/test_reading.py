import pytest

from orchestra.exceptions import DefinitionError
from orchestra.formats import dmn
from orchestra.formats.dmn.xml import MODELS
from tests.formats.dmn.files import decision, file, literal, load, table, text

ONE = decision("one", literal("1"))


@pytest.mark.parametrize("version", MODELS)
def test_every_version_is_read(version):
    assert load(ONE, version=version).evaluate("one", {}) == 1


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (b"<definitions", "not well-formed"),
        (b'<definitions xmlns="urn:other"/>', "not DMN"),
        (b'<!DOCTYPE a [<!ENTITY b "c">]><a/>', "DTD"),
        (file(ONE, ONE), "Two elements of one file have the id 'one'"),
        (file("<decision/>"), "neither an id nor a name"),
        ("no-such-file.dmn", "cannot be read"),
        ([], "No DMN file"),
        (None, "Give a path or bytes"),
    ],
)
def test_a_file_that_cannot_be_used_is_refused(source, message):
    with pytest.raises(DefinitionError, match=message):
        dmn.Decisions.from_dmn(source)


@pytest.mark.parametrize(
    ("logic", "problem"),
    [
        (literal("x.foo()", 'expressionLanguage="groovy"'), "'groovy' cannot run here"),
        (literal("${bean.price(x)}"), r"\.price\(\) is Java code"),
        (literal("1 +"), "ends too early"),
        (literal('function(x) external {java: {class: "A"}}'), "External functions"),
        (f'<functionDefinition kind="Java">{literal("1")}</functionDefinition>', "in Java"),
        (table("x", "y", "> | 1"), "Rule 1, input 'x'"),
        (table("x", "y", "1"), "Rule 1 does not have one cell for each column"),
        (table("x", "y y", "1 | 1 | 1"), "each needs a name of its own"),
        (table("x", "y", policy="FRIST"), "Did you mean 'FIRST'"),
        (table("x", "y", extra='aggregation="SUM"'), "needs the hit policy COLLECT"),
    ],
)
def test_a_problem_stops_only_the_decisions_that_need_it(logic, problem):
    decisions = load(ONE, decision("bad", logic), decision("top", literal("2"), requires=["#bad"]))
    assert decisions.evaluate("one", {}) == 1
    for name in ("bad", "top"):
        with pytest.raises(dmn.DecisionError, match=problem):
            decisions.evaluate(name, {})


@pytest.mark.parametrize(("href", "problem"), [("#a", "in a circle"), ("#gone", "is missing")])
def test_requirements_that_cannot_be_met_are_a_problem(href, problem):
    decisions = load(
        decision("a", literal("1"), requires=["#b"]), decision("b", literal("1"), requires=[href])
    )
    [found] = dmn.find(decisions, "a").problems
    assert problem in found


@pytest.mark.parametrize(
    ("parts", "warning"),
    [
        (decision("d", literal("1"), extra='camunda:invented="1"'), "camunda:invented"),
        (decision("d", literal("1", 'acme:cache="1"')), "{urn:acme}cache"),
        (
            decision("d", "<extensionElements><acme:a/></extensionElements>" + literal("1")),
            "acme}a",
        ),
        (decision("d", literal("1")) + "<invented/>", "<invented>"),
        (decision("d", literal("1", 'typeRef="tGone"')), "'tGone' is not defined"),
        (decision("d", literal("gone(1)")), "no function 'gone'"),
        (decision("d", ""), "no logic"),
    ],
)
def test_nothing_is_ignored_in_silence(parts, warning):
    [found] = dmn.find(load(parts), "d").warnings
    assert warning in found


def test_a_file_imports_from_its_folder(tmp_path):
    (tmp_path / "rates.dmn").write_bytes(file(ONE, dialect='namespace="urn:rates"'))
    (tmp_path / "broken.dmn").write_text("<")
    (tmp_path / "main.dmn").write_bytes(
        file(
            '<import name="Rates" namespace="urn:rates"/>',
            decision("two", literal("Rates.One + 1"), requires=["urn:rates#one"]),
        )
    )
    assert dmn.Decisions.from_dmn(tmp_path / "main.dmn").evaluate("two", {}) == 2
    with pytest.raises(DefinitionError, match=r"broken\.dmn: The file is not well-formed"):
        dmn.Decisions.from_dmn(tmp_path)


def test_a_folder_and_a_list_are_read_whole(tmp_path):
    (tmp_path / "one.dmn").write_bytes(file(ONE))
    sources = [tmp_path, str(tmp_path / "one.dmn"), file(decision("two", literal("2")))]
    assert [each.id for each in dmn.every(dmn.Decisions.from_dmn(sources))] == ["one", "two"]


def test_an_id_in_two_files_is_not_guessed_at():
    decisions = dmn.Decisions.from_dmn([file(ONE), file(decision("one", literal("2")))])
    with pytest.raises(DefinitionError, match="Several decisions are called 'one'"):
        decisions.evaluate("one", {})


def entry(name, content):
    return f'<contextEntry><variable name="{name}"/>{literal(content)}</contextEntry>'


def test_a_name_with_a_symbol_is_known_only_once_it_is_defined():
    logic = f"<context>{entry('a - b', 'a - b')}{entry('twice', 'a - b * 2')}</context>"
    assert load(decision("d", logic)).evaluate("d", {"a": 5, "b": 1}) == {"a - b": 4, "twice": 8}


def test_a_knowledge_model_may_call_itself():
    decisions = load(
        '<businessKnowledgeModel id="f" name="n factorial"><encapsulatedLogic>'
        '<formalParameter name="n" typeRef="number"/>',
        literal("if n = 0 then 1 else n * n factorial(n - 1)"),
        "</encapsulatedLogic></businessKnowledgeModel>",
        decision(
            "d",
            '<knowledgeRequirement><requiredKnowledge href="#f"/></knowledgeRequirement>'
            + literal("n factorial(x)"),
        ),
    )
    assert decisions.evaluate("d", {"x": 5}) == 120
    with pytest.raises(dmn.DecisionError, match="limit of 64"):
        decisions.evaluate("d", {"x": -1})


@pytest.mark.parametrize(
    ("type_", "content", "value"),
    [
        ("number", "[1]", 1),
        ("number", '"1"', None),
        ("tSmall", "5", [5]),
        ("tSmall", "[5, 50]", None),
    ],
)
def test_a_result_is_converted_to_its_type_or_is_null(type_, content, value):
    decisions = load(
        '<itemDefinition name="tSmall" isCollection="true"><typeRef>feel:number</typeRef>',
        text("allowedValues", "< 10"),
        "</itemDefinition>",
        decision("d", f'<variable name="d" typeRef="{type_}"/>{literal(content)}'),
    )
    assert decisions.evaluate("d", {}) == value


@pytest.mark.parametrize(
    ("condition", "value"),
    [("i > 1", True), ("i > 2", False), ('if i = 1 then true else ""', None)],
)
def test_a_boxed_some(condition, value):
    boxes = f"<in>{literal('[1, 2]')}</in><satisfies>{literal(condition)}</satisfies>"
    decisions = load(decision("d", f'<some iteratorVariable="i">{boxes}</some>'))
    assert decisions.evaluate("d", {}) is value
