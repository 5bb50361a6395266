"""An analyst's files for tests, and a draft that is made of them."""

import json
from html import escape

from orchestra.definition.toolbox import built_in
from orchestra.designs.uploads import bundle, outline
from tests.designs.helpers import Sketch, form, question
from tests.formats.bpmn.drawing import flow_if
from tests.formats.bpmn.test_running import file

REVIEW = '<userTask id="review" name="Review" c:candidateGroups="managers"/>'


def shapes(*ids):
    bounds = '<dc:Bounds x="{}" y="77" width="100" height="80"/>'
    drawn = "".join(
        f'<di:BPMNShape bpmnElement="{id}">{bounds.format(1000 + 150 * at)}</di:BPMNShape>'
        for at, id in enumerate(ids)
    )
    return (
        '<di:BPMNDiagram xmlns:di="http://www.omg.org/spec/BPMN/20100524/DI"'
        ' xmlns:dc="http://www.omg.org/spec/DD/20100524/DC">'
        f"<di:BPMNPlane>{drawn}</di:BPMNPlane></di:BPMNDiagram>"
    )


def expenses(review="Prüfung", limit=100):
    """Give three files: a table says whether a claim is reviewed before it is paid."""
    body = (
        '<startEvent id="StartEvent_1" c:formRef="claim"/>'
        '<businessRuleTask id="Activity.Rate" name="Rate" c:decisionRef="risk"'
        ' c:mapDecisionResult="singleEntry" c:resultVariable="risk"/>'
        '<exclusiveGateway id="risky" default="risky-pay"/>'
        f'<userTask id="review" name="{review}" c:candidateGroups="managers">'
        "<documentation>Look closely.</documentation></userTask>"
        '<serviceTask id="pay" name="Pay" c:class="com.example.Pay"/>'
        '<endEvent id="paid" name="Paid"/>'
        '<sequenceFlow id="r-p" sourceRef="review" targetRef="pay"/>'
    ) + flow_if("risky", "review", '${risk == "high"}')
    drawn = shapes("StartEvent_1", "Activity.Rate", "risky", "review", "pay", "paid")
    diagram = file(body, "StartEvent_1 Activity.Rate risky pay paid", drawn)
    rules = "".join(
        f"<rule><inputEntry><text>{escape(test)}</text></inputEntry>"
        f'<outputEntry><text>"{risk}"</text></outputEntry></rule>'
        for test, risk in ((f"> {limit}", "high"), (f"<= {limit}", "low"))
    )
    table = (
        '<definitions xmlns="https://www.omg.org/spec/DMN/20191111/MODEL/" namespace="claims">\n'
        '<decision id="risk" name="Risk"><decisionTable><input><inputExpression typeRef="number">'
        f'<text>amount</text></inputExpression></input><output name="risk"/>{rules}'
        "</decisionTable></decision></definitions>"
    )
    claim = json.dumps(form(question("amount", "number")) | {"id": "claim"}, indent=2)
    diagram = diagram.replace(b'<process id="w">', b'\n<process id="w" name="Expenses">\n')
    return {"claim.bpmn": diagram, "risk.dmn": table.encode(), "claim.form": claim.encode()}


class Uploaded(Sketch):
    """A draft that begins as some files, or as one diagram."""

    def __init__(self, files, toolbox=built_in, tenant=""):
        super().__init__("claim", tenant, toolbox)
        self.upload(files)

    def upload(self, files, process=""):
        files = {"a.bpmn": files} if isinstance(files, bytes) else files
        chosen = [bundle.File(*one) for one in files.items()]
        upload = bundle.upload_of(chosen, self.blueprint.upload, process)
        self.blueprint, self.remarks = outline.replace_the_draft(self.setting, upload)
        return self

    def errors(self):
        return " ".join(text for _node, text in self.problems())
