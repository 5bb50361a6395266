"""The catalogue gives frozen definitions, and there is one lookup of how a node is shown."""

import subprocess
import sys
from dataclasses import FrozenInstanceError
from unittest import mock

import pytest
from django.utils.functional import lazy

from orchestra import Schedule, Workflow, engine
from orchestra.definition.catalogue import catalogue
from orchestra.definition.registry import registry
from orchestra.models import Task, WorkflowVersion, presentation
from orchestra.models.sweep import ScheduleMark
from orchestra.store import versions
from orchestra.workers.sweeps import SWEEPS, runner
from tests.database import ALIAS

pytestmark = pytest.mark.django_db


def test_a_definition_cannot_be_changed(flow):
    flow.begin.then(flow.step(lambda ctx: None, id="a", label="A"))
    definition = catalogue.find("w")
    with pytest.raises(FrozenInstanceError):
        definition.label = "Another"
    for mapping in (definition.bindings, definition.labels, definition.nodes["a"]):
        with pytest.raises(TypeError):
            mapping["a"] = None


def test_a_workflow_may_grow_after_a_lookup_and_that_definition_stays_as_it_was(flow):
    early = catalogue.find("w")
    flow.begin.then(flow.wait("later"))
    assert "later" not in early.nodes
    assert "later" in catalogue.find("w").nodes
    assert catalogue.find("w") is catalogue.find("w")


def test_every_lookup_gives_a_removed_node_its_last_label():
    def deploy(*ids, label=None):
        flow = Workflow("w", replace=True)
        flow.begin.then(*(flow.task(id, label=label) for id in ids))
        return engine.start(flow)

    instance = deploy("review", label="First words")
    deploy("review", "other", label="Last words")
    deploy("other")
    graph = versions.load(ALIAS, instance.version_id)
    assert instance.tasks.get().label == "Last words"
    assert instance._node_name("review") == "Last words"
    assert presentation.labels(graph) == {"review": "Last words"}


def test_the_label_of_a_task_with_a_colon_in_its_id_takes_no_query(flow, django_assert_num_queries):
    flow.begin.then(flow.task("review:legal", label="Legal review"))
    engine.start(flow)
    task = Task.objects.get()
    with django_assert_num_queries(0, using=ALIAS):
        assert task.label == "Legal review"


def test_removed_tasks_without_a_label_take_no_query_each(flow, django_assert_num_queries):
    flow.begin.then(flow.task("review"))
    for _ in range(3):
        engine.start(flow)
    del registry["w"]
    tasks = list(Task.objects.all())
    with django_assert_num_queries(1, using=ALIAS):
        assert [task.label for task in tasks] == ["review"] * 3


def test_naming_a_node_reads_the_label_of_no_unrelated_node(flow):
    read = mock.Mock(return_value="Other")
    flow.begin.then(flow.wait("first_wait")).then(flow.wait("other", label=lazy(read, str)()))
    instance = engine.start(flow)
    read.reset_mock()
    assert instance._node_name("first_wait") == "first wait"
    assert not read.called


def test_a_process_that_lacks_a_workflow_keeps_the_mark_of_its_schedule():
    flow = Workflow("nightly", schedule=Schedule("30 2 * * *", zone="UTC"))
    flow.begin.then(flow.end("done"))
    runner.run(SWEEPS["schedules"])
    del registry["nightly"]
    runner.run(SWEEPS["schedules"])
    assert ScheduleMark.objects.filter(workflow="nightly").exists()


def test_the_cache_of_graphs_is_bounded(monkeypatch):
    monkeypatch.setattr(versions, "MAX_CACHED", 3)
    for number in range(8):
        flow = Workflow("w", replace=True)
        flow.begin.then(flow.wait(f"w{number}"))
        engine.start(flow)
    for version in WorkflowVersion.objects.all():
        assert versions.load(ALIAS, version.pk).version == version.pk
    assert len(versions._graphs) <= 3


def test_importing_the_package_loads_no_file_format_and_neither_feel_nor_juel():
    program = "import orchestra, sys; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert [name for name in loaded if name.startswith("orchestra.formats")] == []
    assert [name for name in loaded if "feel" in name or "juel" in name] == []
