"""Files of the BPMN Model Interchange Working Group, as modelling tools saved them."""

from xml.etree import ElementTree

import pytest

from orchestra.formats import bpmn
from orchestra.formats.bpmn.xml import MODEL
from tests.conformance import corpus

FILES = corpus.cases(lambda: sorted((corpus.ROOT / "miwg").rglob("*.bpmn")))
ENDINGS = ("Event", "Gateway", "Task", "}task", "}subProcess", "}transaction", "}callActivity")


@pytest.mark.parametrize("path", FILES, ids=lambda p: p and f"{p.parent.name}/{p.name}")
def test_a_file_is_read_whole_and_drawn(path, admin_client):
    corpus.require(path)
    with path.open("rb") as file:
        page = admin_client.post("/admin/orchestra/workflowversion/preview/", {"file": file}).text
    processes = ElementTree.parse(path).findall(f"{{{MODEL}}}process")
    for process, report in zip(processes, bpmn.survey(path), strict=True):
        ours = [element for element in process.iter() if element.tag.startswith(f"{{{MODEL}}}")]
        nodes = [element for element in ours if element.tag.endswith(ENDINGS)]
        flows = [element for element in ours if element.tag.endswith("}sequenceFlow")]
        assert report["nodes"] == len(nodes)
        assert report["flows"] == len(flows)
        for node in (node for node in nodes if node in list(process)):
            assert f'data-node="{node.get("id")}"' in page
