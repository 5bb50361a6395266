"""Whatever a file holds, only the documented errors come out."""

from contextlib import suppress
from copy import deepcopy
from xml.etree import ElementTree

from hypothesis import given
from hypothesis import strategies as st

from orchestra.exceptions import DefinitionError
from orchestra.formats import dmn
from orchestra.formats.dmn.analysis import analyse
from tests.core.expressions.feel.test_fuzzing import expressions, variables
from tests.formats.dmn import files
from tests.formats.dmn.files import decision, literal, table
from tests.generating import examples

X = literal("x")
PARTS = f"""
    <itemDefinition name="t" isCollection="true">
      <itemComponent name="a"><typeRef>t</typeRef></itemComponent>
    </itemDefinition>
    <inputData id="x" name="x"><variable name="x" typeRef="Any"/></inputData>
    <businessKnowledgeModel id="f" name="f">
      <encapsulatedLogic><formalParameter name="x"/>{X}</encapsulatedLogic>
    </businessKnowledgeModel>
    <decisionService id="s" name="s"><outputDecision href="#b"/><inputData href="#x"/>
    </decisionService>
    {decision("a", table("x:integer y:date", "p:string q", "> 1 | - | 1 | 2", "2 | - | x | y"))}
    <decision id="b" name="b">
      <informationRequirement><requiredDecision href="#a"/></informationRequirement>
      <informationRequirement><requiredInput href="#x"/></informationRequirement>
      <knowledgeRequirement><requiredKnowledge href="#f"/></knowledgeRequirement>
      <context><contextEntry><variable name="c"/><list>
        <invocation>{literal("f")}<binding><parameter name="x"/>{X}</binding></invocation>
        <relation><column name="k"/><row>{X}</row></relation>
        <for iteratorVariable="i"><in>{X}</in><return>{X}</return></for>
        <conditional><if>{X}</if><then>{X}</then><else>{X}</else></conditional>
        <filter><in>{X}</in><match>{X}</match></filter>
      </list></contextEntry></context>
    </decision>
"""
ATTRIBUTES = ["id", "name", "href", "typeRef", "hitPolicy", "aggregation", "expressionLanguage"]
WORDS = ["", "a", "x", "#a", "#b", "#f", "#s", "t", "date", "ANY", "PRIORITY", "COLLECT", "juel"]
JUEL = (
    "x y 1 'a' null ( ) [ ] . ? : == < + - / % ! && empty .size() date:toDate( collection:anyOf( ,"
)

dialects = st.sampled_from([files.STANDARD, files.CAMUNDA_7, files.CAMUNDA_8, files.FLOWABLE])
juel = st.lists(st.sampled_from(JUEL.split()), max_size=5).map(" ".join)
texts = expressions | juel | juel.map("${{{}}}".format)


def use(source, values):
    with suppress(DefinitionError):
        decisions = dmn.Decisions.from_dmn(source)
        for each in dmn.every(decisions):
            assert all(isinstance(note, str) for note in each.problems + each.warnings)
            analyse(each)
            with suppress(dmn.DecisionError):
                decisions.evaluate(each.id, values)


@examples(300)
@given(dialects, variables, st.data())
def test_a_damaged_model(dialect, values, data):
    root = ElementTree.fromstring(files.file(PARTS, dialect=dialect))
    for _ in range(data.draw(st.integers(1, 4))):
        elements = st.sampled_from(list(root.iter()))
        element = data.draw(elements)
        match data.draw(st.sampled_from(["empty", "graft", "attribute"])):
            case "empty":
                del element[:1]
            case "graft":
                element.append(deepcopy(data.draw(elements)))
            case "attribute":
                name = data.draw(st.sampled_from(ATTRIBUTES))
                element.set(name, data.draw(st.sampled_from(WORDS)))
    use(ElementTree.tostring(root), values)


@examples(300)
@given(dialects, variables, texts, texts, st.sampled_from(["", "date", "integer", "string"]))
def test_any_cells(dialect, values, test, output, type_):
    logic = table(f"x:{type_}", f"y:{type_}", f"{test} | {output}", "- | 1", policy="ANY")
    use(files.file(decision("d", logic), dialect=dialect), values)


@examples(100)
@given(st.integers(0, len(PARTS)), st.binary(max_size=8))
def test_damaged_bytes(place, noise):
    source = files.file(PARTS)
    use(source[:place] + noise + source[place + len(noise) :], {})
