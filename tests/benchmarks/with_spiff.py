"""SpiffWorkflow has no storage. Here it is saved as JSON at each wait and at its end."""

from SpiffWorkflow import TaskState
from SpiffWorkflow.bpmn import BpmnWorkflow
from SpiffWorkflow.bpmn.parser import BpmnParser
from SpiffWorkflow.bpmn.serializer import BpmnWorkflowSerializer

from orchestra.definition.catalogue import catalogue
from orchestra.formats.bpmn.xml import MODEL
from tests.benchmarks.databases import sql

TAGS = {"begin": "startEvent", "end": "endEvent", "step": "scriptTask", "wait": "userTask"}
serializer = BpmnWorkflowSerializer()


def spec_of(name):
    graph, parts = catalogue.find(name).graph, []
    for node in graph.nodes.values():
        tag = TAGS.get(node.kind, "parallelGateway" if node.join == "all" else "exclusiveGateway")
        script = "<script>pass</script>" * (node.kind == "step")
        parts.append(f'<{tag} id="{node.id.lstrip(":")}">{script}</{tag}>')
    for n, flow in enumerate(graph.document.flows):
        test = flow.when or "not ok" * flow.default
        inner = test and f"<conditionExpression>{test}</conditionExpression>"
        ends = f'sourceRef="{flow.source.lstrip(":")}" targetRef="{flow.target}"'
        parts.append(f'<sequenceFlow id="f{n}" {ends}>{inner}</sequenceFlow>')
    process = f'<process id="p" isExecutable="true">{"".join(parts)}</process>'
    (parser := BpmnParser()).add_bpmn_str(f'<definitions xmlns="{MODEL}">{process}</definitions>')
    return parser.get_spec("p")


def work(name):
    spec = spec_of(name)
    sql("CREATE TABLE IF NOT EXISTS spiff (id serial PRIMARY KEY, state text)")

    def once():
        (workflow := BpmnWorkflow(spec)).do_engine_steps()
        id = sql(
            "INSERT INTO spiff (state) VALUES (%s) RETURNING id",
            serializer.serialize_json(workflow),
        )
        if name == "signal":
            workflow = serializer.deserialize_json(sql("SELECT state FROM spiff WHERE id = %s", id))
            task = workflow.get_next_task(state=TaskState.READY)
            task.data["ok"] = True
            task.run()
            workflow.do_engine_steps()
            sql(
                "UPDATE spiff SET state = %s WHERE id = %s", serializer.serialize_json(workflow), id
            )
        return workflow.is_completed

    return once
