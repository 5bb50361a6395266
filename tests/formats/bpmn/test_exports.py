"""Every export fits the OMG's schema, is read by bpmn-moddle, and imports as the same graph."""

import json
import runpy
import shutil
import subprocess
from io import StringIO
from pathlib import Path
from random import Random
from xml.etree import ElementTree

import pytest
from django.core.management import call_command
from hypothesis import given

from orchestra import ForEach, Toolbox, Workflow, engine
from orchestra.checks import check_workflows
from orchestra.definition.catalogue import catalogue
from orchestra.definition.registry import registry
from orchestra.designs import exports, files
from orchestra.designs.assembly import Assembly
from orchestra.exceptions import DefinitionError
from orchestra.formats.bpmn.xml import MODEL
from tests.conformance import corpus
from tests.core.kernel.blocks import blocks, build
from tests.designs.drawn import Uploaded
from tests.designs.helpers import form, question
from tests.designs.test_edits import drawn_at_random
from tests.designs.test_tables import LEVELS, with_table
from tests.formats.bpmn.test_files import graph_of
from tests.generating import examples, how_many
from tests.helpers import fresh, missing

PACKAGES = ["bpmn-moddle@10", "xmllint-wasm@5"]  # The first has the schema too.
ODD_TEXT = '<a & "b">\r\n\t\x0b\ufffe é 😀'


def export(flow):
    """Export a workflow as the command does, and check that it imports as the same graph."""
    before = catalogue.find(flow)
    call_command("orchestra_bpmn", "export", before.name, stdout=(out := StringIO()))
    assert_imports_as(source := out.getvalue().encode(), before)
    return source


def assert_imports_as(source, before):
    # The facts are no part of the file, and `on_change` needs them.
    facts = {"subject": before.subject, "facts": before.facts.declared}
    facts["start_form"] = before.facts.start_form
    after = graph_of(source, **facts if before.facts.exist else {})
    assert after.document.dump() == before.graph.document.dump()


def with_defaults_from_events():
    flow = Workflow("defaults")
    wait, end = flow.wait("wait"), flow.end("end")
    events = [flow.begin, flow.begin_on("m"), wait.after("PT1H"), wait.on_message("n")]
    events += [flow.timer("timer", after="PT1H"), flow.send("send", "o"), flow.during.after("P1D")]
    wait.then(*events[4:6])
    for event in events:
        event.when("a").then(end)
        event.otherwise().then(wait)
    race = wait.then(flow.race("race"))
    race.then(flow.wait("first"))
    race.otherwise().then(flow.wait("second"))
    return flow


def with_odd_calls():
    flow = Workflow("calls")
    names = ["pay out", "1st", "a:b:c", "ü", "my-flow.v2", "message.1", "plane", "=a", "${a}"]
    flow.begin.then(*(flow.call(f"call {n}", name) for n, name in enumerate(names)))
    return flow


def with_odd_text():
    flow = Workflow("message.1", label=ODD_TEXT, variables={"a": ODD_TEXT})
    notice = flow.notify("tell", print, ODD_TEXT, label=ODD_TEXT)
    task = flow.task("ask", groups=["a,b", "é"], label=ODD_TEXT, for_each=ForEach("items"))
    flow.begin.then(notice).then(task).when('a == "\x0b\ufffe"').then(flow.receive("r", "m <&>"))
    return flow


def with_a_function():
    flow = Workflow("function", replace=True)
    flow.step(print, id="step", background=True, compensate=print)
    flow.task("task", groups=["staff"], outcomes=["yes", "no"], for_each=ForEach("items"))
    flow.wait("wait")
    flow.receive("receive", "paid", match="order")
    flow.call("call", "pay out")
    flow.timer("timer", after="PT1H")
    flow.condition("condition", "a")
    flow.notify("notify", print, "Hello")
    flow.send("send", "sent")

    @flow.function
    async def main(ctx): ...

    flow.begin.then(main).after("P1D").then(flow.end("late"))
    return flow


ODD = [with_defaults_from_events, with_odd_calls, with_odd_text, with_a_function]


@pytest.mark.parametrize("make", ODD)
def test_an_odd_workflow_imports_as_the_same_graph(make):
    export(make())


def test_an_imported_function_is_bound_again_and_runs(workflows):
    flow = Workflow("w")
    double = flow.step(lambda ctx, n: 2 * n, id="double")

    async def main(ctx):
        return await ctx.run(double, 21)

    flow.begin.then(flow.function(main, into="result"))
    version = catalogue.find(flow).version
    imported = Workflow.from_bpmn(export(flow), replace=True)
    imported.handler("double")(lambda ctx, n: 2 * n)
    imported.handler("main")(main)
    assert check_workflows() == []
    assert catalogue.find(imported).version == version
    instance = engine.start(imported)
    workflows.drain()
    assert fresh(instance).variables == {"result": 42}


@pytest.mark.parametrize("name", ["pay out", "my-flow.v2", "1st", "plane"])
def test_a_call_names_the_id_that_its_workflow_is_exported_with(name):
    child, parent = Workflow(name), Workflow("parent")
    child.begin.then(child.wait("wait"))
    parent.begin.then(parent.call("call", child))
    call = ElementTree.fromstring(export(parent)).find(f".//{{{MODEL}}}callActivity")
    process = ElementTree.fromstring(export(child)).find(f"{{{MODEL}}}process")
    assert call.get("calledElement") == process.get("id")


def of_workflows():
    for name in sorted(registry):
        yield name, export(name)
    for make in ODD:
        yield make.__name__, export(make())
    generated = []
    examples(60)(given(blocks)(lambda block: generated.append(export(build(block)))))()
    yield from enumerate(generated)


def of_imported_files():
    corpus.require(corpus.cases(lambda: [corpus.ROOT])[0])
    for path in sorted(corpus.ROOT.rglob("*.bpmn*")):
        try:
            flow = Workflow.from_bpmn(path, name="w", replace=True)
        except DefinitionError:  # Not every file can run.
            continue
        if not catalogue.find(flow).problems:
            yield path.stem, export(flow)


def of_designs():
    tools = Toolbox("office")

    @tools.step
    def book(ctx): ...

    runpy.run_module("project.demo.workflows")  # It defines the demo's toolboxes.
    paths = sorted(Path("project/demo/designs").iterdir())
    settings = [files.read(path.read_bytes(), "") for path in paths]
    settings.append(with_table(LEVELS).setting)
    sketches = (drawn_at_random(tools, Random(seed)) for seed in range(how_many(60)))
    settings += [sketch.setting for sketch in sketches if not sketch.problems()]
    for setting in settings:
        source = exports.as_files(setting)[f"{setting.name}.bpmn"]
        built = Assembly(setting.name, setting.blueprint, setting.toolbox).definition("")
        assert_imports_as(source, built)
        yield setting.name, source
    # An upload is given back with its edits, and is as valid as it came.
    edits = {"label": "A & B", "instructions": "<Why>", "form": form(question("why"))}
    draft = Uploaded(exports.as_files(settings[0]), settings[0].toolbox)
    task = next(node for node in draft.blueprint.nodes if node.kind == "task")
    draft.change(task.id, is_private=True, **edits)
    yield "upload", exports.as_files(draft.setting)["claim.bpmn"]


@pytest.mark.slow
@pytest.mark.usefixtures("db", "manager")
def test_other_tools_find_nothing_wrong(tmp_path):
    if not shutil.which("npm"):
        missing("Node.js and npm")
    install = ["npm", "install", "--no-audit", "--no-fund", "--prefix", tmp_path, *PACKAGES]
    if subprocess.run(install, capture_output=True).returncode:
        missing("npm's registry")
    (folder := tmp_path / "exports").mkdir()
    for number, (name, source) in enumerate([*of_designs(), *of_workflows(), *of_imported_files()]):
        (folder / f"{number}-{name}.bpmn").write_bytes(source)
    # This one shows that both tools can find something.
    bad = export(with_a_function()).replace(b"<endEvent ", b'<endEvent default="x" ')
    (folder / "bad.bpmn").write_bytes(bad)
    script = shutil.copy(Path(__file__).with_name("read_exports.mjs"), tmp_path)
    done = subprocess.run(
        ["node", script, folder], cwd=tmp_path, capture_output=True, text=True, timeout=90
    )
    assert done.returncode == 0, done.stderr
    found = json.loads(done.stdout)
    assert [line for line in found if not line.startswith("bad.bpmn")] == []
    assert {"bpmn-moddle" in line for line in found} == {True, False}
