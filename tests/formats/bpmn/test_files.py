import json
import re
from contextlib import suppress
from io import StringIO
from pathlib import Path
from xml.etree import ElementTree

import pytest
from django.core.management import CommandError, call_command
from hypothesis import given
from hypothesis import strategies as st

from orchestra import ForEach, Quorum, Retry, Workflow
from orchestra.admin.definitions import draw
from orchestra.core import diagram
from orchestra.definition.catalogue import catalogue
from orchestra.definition.registry import registry
from orchestra.exceptions import DefinitionError
from orchestra.formats import bpmn
from orchestra.formats.bpmn import writing
from orchestra.formats.bpmn.elements import NODES
from orchestra.formats.bpmn.xml import MODEL
from orchestra.models import presentation
from tests.core.kernel.blocks import blocks, build
from tests.generating import examples

PATH = Path("project/onboarding/onboarding.bpmn")
TEXT = PATH.read_text().replace("contract signed", "café")
fuzzing = examples(300)


def graph_of(source, **options):
    return catalogue.find(Workflow.from_bpmn(source, replace=True, **options)).graph


def declared(encoding):
    return TEXT.replace("UTF-8", encoding).encode(encoding)


SAVED = {
    "a BOM": TEXT.encode("utf-8-sig"),
    "CRLF": TEXT.replace("\n", "\r\n").encode(),
    "CR": TEXT.replace("\n", "\r").encode(),
    "a blank first line": f"\n{TEXT}".encode(),
    "no declaration": TEXT.partition("\n")[2].encode(),
    "UTF-16, declared as UTF-8": TEXT.encode("utf-16"),
    "UTF-8, declared as UTF-16": TEXT.replace("UTF-8", "UTF-16").encode(),
    **{name: declared(name) for name in ("utf-16-be", "utf-32", "windows-1252", "gb18030")},
    "another prefix": re.sub(r"\bbpmn(?=[:=])", "semantic", TEXT).encode(),
    "no prefix": TEXT.replace("xmlns:bpmn=", "xmlns=").replace("bpmn:", "").encode(),
    "not executable": TEXT.replace(' isExecutable="true"', "").encode(),
    "no incoming": re.sub(r"<bpmn:(incoming|outgoing)>.*", "", TEXT).encode(),
    "no diagram": re.sub(r"(?s)<bpmndi:BPMNDiagram.*BPMNDiagram>", "", TEXT).encode(),
    "moved shapes": re.sub(r' x="', ' x="1', TEXT).encode(),
    "a vendor's extension": TEXT.replace(
        "</bpmn:process>", '<v:task xmlns:v="urn:v" id="v" v:x="1"/></bpmn:process>'
    ).encode(),
}


@pytest.mark.parametrize("how", SAVED)
def test_however_it_is_saved_it_is_the_same_version(how):
    assert SAVED[how] != TEXT.encode()
    assert graph_of(SAVED[how]).version == graph_of(TEXT.encode()).version


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        (b"<a>\n<b>\n</a>", "line 3"),
        (TEXT.encode("latin-1"), r"not UTF-8 at line \d"),
        (b'<!DOCTYPE a [<!ENTITY b "c">]><a>&b;</a>', "DTD"),
        (b"<a>" * 101, "limit of 100"),
        (b" " * (10 * 2**20 + 1), "limit of 10 MiB"),
        (b"<html/>", "not BPMN"),
        (b"", "not well-formed"),
        ("missing.bpmn", "No such file"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_is_refused_with_its_cause(source, cause):
    with pytest.raises(DefinitionError, match=cause):
        Workflow.from_bpmn(source)


def test_the_command_counts_and_reports(tmp_path):
    call_command("orchestra_bpmn", "check", PATH, "--json", stdout=(out := StringIO()))
    report = {"id": "onboarding", "nodes": 17, "flows": 14, "problems": []}
    [found] = json.loads(out.getvalue())["processes"]
    needs = {need["element"]: need["message"] for need in found.pop("needs")}
    assert found == report | {"warnings": [], "groups": found["groups"], "calls": []}
    assert needs["order_laptop"].endswith("Bind one with @flow.handler('order_laptop').")
    (path := tmp_path / "f.bpmn").write_text(TEXT.replace("exclusiveGateway", "complexGateway"))
    with pytest.raises(CommandError):
        call_command("orchestra_bpmn", "check", path, "--json", stdout=(out := StringIO()))
    assert json.loads(out.getvalue())["processes"][0]["problems"][0]["element"] == "where"


def test_it_is_drawn_with_its_own_coordinates():
    svg = draw(graph_of(SAVED["moved shapes"]), diagram.Marks(live={"plan_week": 1}))
    assert re.search(r'live" data-node="plan_week">.*?<rect class="shape" x="1520.0" y="80.0"', svg)


def export(definition):
    graph = definition.graph
    return writing.export(graph, str(definition.label), presentation.labels(graph))


def assert_round_trip(name):
    before = catalogue.find(name)
    # The facts are no part of the file, and `on_change` needs them.
    facts = {"subject": before.subject, "facts": before.facts.declared}
    after = graph_of(export(before), **facts if before.facts.exist else {})
    assert after.document.dump() == before.graph.document.dump()


@pytest.mark.parametrize("name", sorted(registry))
def test_an_export_reads_back_as_the_same_graph(name):
    assert_round_trip(name)


@examples(60)
@given(blocks)
def test_and_so_does_a_generated_one(block):
    build(block)
    assert_round_trip("w")


def test_and_one_with_every_option_whose_edits_are_kept():
    flow = Workflow("ü 1", variables={"a": [1]}, timeout="P1D", cleanup_allowance="PT1M")
    step = flow.step(print, background=True, retry=Retry(2), compensate=print, split="first")
    wait = flow.wait("1 w", outcomes=['"a"'], for_each=ForEach(print, until=Quorum("60%")))
    flow.begin_on("m").then(step).when(print).then(wait).on("met").then(flow.timer("t", until="a"))
    flow.begin.then(flow.assign("a", {"b": "1"})).then(flow.send("s", "n", key="b", broadcast=True))
    flow.cleanup.then(flow.escalate("e", "c")).then(flow.compensate("u", of=step))
    flow.during.on_condition("a").then(flow.condition("c", print)).after("PT7H")
    step.on_compensation().then(flow.end("z", continue_as_new=True))
    edited = export(catalogue.find(flow)).replace(b"correlationKey", b"x").replace(b">=a<", b">=b<")
    assert_round_trip(flow)
    assert graph_of(edited).nodes["t"].until == "b"


TAGS = [*sorted(NODES), "sequenceFlow", "association", "multiInstanceLoopCharacteristics"]
TAGS += ["standardLoopCharacteristics", "conditionExpression", "eventDefinitionRef", "dataObject"]
TAGS += [
    f"{kind}EventDefinition"
    for kind in ("timer", "link", "error", "compensate", "message", "cancel")
]
NAMES = ["id", "name", "sourceRef", "targetRef", "attachedToRef", "default", "instantiate", "x"]
NAMES += ["triggeredByEvent", "messageRef", "loopMaximum", "activityRef", "startQuantity"]
NAMES += [f"{{urn:django-orchestra:bpmn:1}}{name}" for name in ("id", "options")]
VALUES = st.sampled_from([*re.findall(r' id="(\w+)"', TEXT)[:45], "true", "", ":begin", "nan"])
VALUES |= st.sampled_from(['{"kind": "end"}', '{"host": "where"}', '{"on": 1}', '{"kind": 1}'])
EDITS = st.tuples(
    st.integers(0, 110),
    st.sampled_from(["rename", "add", "set", "unset", "text"]),
    st.sampled_from(TAGS),
    st.sampled_from(NAMES),
    VALUES | st.text(st.characters(codec="utf-8"), max_size=8),
)


def read_and_draw(source):
    with suppress(DefinitionError):
        bpmn.survey(source)
        definition = catalogue.find(Workflow.from_bpmn(source, name="w", replace=True))
        draw(definition.graph_as_written, diagram.Marks())


@fuzzing
@given(st.lists(EDITS, max_size=12))
def test_only_a_definition_error_comes_out_of_an_edited_file(edits):
    root = ElementTree.fromstring(TEXT)
    elements = list(root.iter())
    for index, edit, tag, name, value in edits:
        element, tag = elements[index], f"{{{MODEL}}}{tag}"
        if edit == "rename":
            element.tag = tag
        elif edit == "add":
            ElementTree.SubElement(element, tag, {name: value})
        elif edit == "text":
            element.text = value
        else:
            element.set(name, value) if edit == "set" else element.attrib.pop(name, None)
    read_and_draw(ElementTree.tostring(root))


@fuzzing
@given(st.integers(0, len(TEXT)), st.integers(0, 20), st.binary(max_size=20))
def test_or_of_damaged_bytes(at, length, noise):
    read_and_draw(TEXT.encode()[:at] + noise + TEXT.encode()[at + length :])


@fuzzing
@given(
    st.lists(
        st.sampled_from([*"a1.,()[]'\"=<!&|-*/${}\\ ", "not ", "in", "len", "1e99"]) | st.text()
    )
)
def test_or_of_an_expression(parts):
    flow = Workflow("w", replace=True)
    flow.begin.when("".join(parts)).then(flow.end("e"))
    with suppress(DefinitionError):
        assert catalogue.find(flow).graph.nodes
