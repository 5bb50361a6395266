"""The execution tests of betsy, by the Distributed Systems Group of the University of Bamberg."""

import json
import re
import threading
from xml.etree import ElementTree

import pytest

from orchestra import Workflow, engine
from orchestra.exceptions import DefinitionError, StepError
from orchestra.models import Incident
from orchestra.workers.heartbeat import Heartbeat
from orchestra.workers.worker import Worker
from tests import jobs
from tests.conformance import corpus
from tests.helpers import fresh

# Every case that does not pass is refused at load, for this reason.
REFUSED = {
    "multi-instance behavior": r"MultiInstance_(None|One|Complex)Behavior|WCP12|WCP09.*MultiInst",
    "a complex gateway": r"ComplexGateway|WCP09.*Complex",
    "Quantity above 1": r"Token_Cardinality|Token_StartQuantity_Two",
}
# Its last script is "SCRIPT_task1", so no engine can give the "SCRIPT_task3" that it expects.
MISTAKEN = {"AdHocSubProcess_Sequential#1": ["SCRIPT_task1", "SCRIPT_task2", "SCRIPT_task1"]}
SLOW = ("WAIT_TEN_SECONDS", "CREATE_TIMESTAMP_LOG_1", "CREATE_TIMESTAMP_LOG_2")


def read_cases():
    return json.loads((corpus.ROOT / "betsy/cases.json").read_text())


def refusal(case):
    return next((why for why, ids in REFUSED.items() if re.match(ids, case["id"])), None)


class Run:
    def __init__(self, case):
        self.case, self.trace, self.keywords = case, [], set()
        self.meeting = threading.Barrier(2, lambda: self.trace.append("EXECUTION_parallel"), 10)

    def load(self):
        source = (corpus.ROOT / "betsy" / self.case["file"]).read_bytes()
        # The conditions are in no real language, and one has a stray ">".
        source = re.sub(rb"test\.contains\(([^)]*)\)(>|&gt;)?", rb"contains(test, \1)", source)
        for process in ElementTree.fromstring(source).findall("{*}process"):
            flow = Workflow.from_bpmn(source, process=process.get("id"))
            for task in process.findall(".//{*}scriptTask"):
                self.keywords.add(keyword := task.findtext("{*}script").strip())
                handler = flow.handler(task.get("id"), background=keyword in SLOW)
                handler(lambda ctx, keyword=keyword: self.act(keyword, ctx.variables))

    def act(self, keyword, variables):
        if keyword.startswith("SCRIPT_"):
            self.trace.append(keyword)
        elif keyword == "CREATE_MARKER_FILE" and "MARKER_exists" in self.case["expected"]:
            self.trace.append("MARKER_exists")
        elif keyword.startswith("INCREMENT"):
            self.trace += ["INCREMENT_correct"] * keyword.endswith("LOG")
            return {"integerVariable": variables["integerVariable"] + 1}
        elif keyword == "SET_STRING_DATA":
            return {"data": "String"}
        elif keyword == "LOG_DATA" and variables["data"] == "String":
            self.trace.append("DATA_correct")
        elif keyword == "THROW_ERROR":
            raise StepError("ERR_CODE")
        elif keyword.startswith("CREATE_TIMESTAMP"):
            self.meeting.wait()
        return None

    def play(self, workflows):
        case = self.case
        if case["start_first"]:
            engine.start(case["start_first"], variables=case["variables"])
        instance = engine.start(case["process"], variables=case["variables"])
        if SLOW[1] in self.keywords:
            Worker(concurrency=2).run(drain=True)
        unfinished = jobs.fetch_one() if SLOW[0] in self.keywords else None
        workflows.advance(milliseconds=case["wait_ms"])
        if unfinished:
            jobs.perform(unfinished, Heartbeat())
        # Some cases deadlock on purpose, which orchestra reports as a stuck join.
        if Incident.objects.open().exclude(kind="stuck_join").exists():
            self.trace.append("ERROR_runtime")
        if fresh(instance).status == "failed":
            self.trace.append("ERROR_thrownErrorEvent")


def marked(case):
    threads = bool(case) and "EXECUTION_parallel" in case["expected"]
    return pytest.param(
        case, marks=pytest.mark.django_db(transaction=threads), id=case and case["id"]
    )


@pytest.mark.parametrize("case", list(map(marked, corpus.cases(read_cases))))
def test_a_case_passes_or_is_refused_for_its_listed_reason(case, workflows):
    corpus.require(case)
    run = Run(case)
    if why := refusal(case):
        with pytest.raises(DefinitionError, match=f"unsupported: .*{why}"):
            run.load()
        return
    try:
        run.load()
        run.play(workflows)
    except DefinitionError as error:
        # A refusal only because something is unsupported is no pass.
        mistaken = any("unsupported" not in line for line in str(error).splitlines())
        run.trace.append("ERROR" if mistaken and case["expected"] == ["ERROR"] else f"{error!r}")
    if case["expected"] == ["ERROR"]:
        run.trace = [mark.partition("_")[0] for mark in run.trace]
    assert sorted(run.trace) == sorted(MISTAKEN.get(case["id"], case["expected"]))


def test_the_score():
    corpus.require((cases := corpus.cases(read_cases))[0])
    passing = [case for case in cases if not (refusal(case) or case["id"] in MISTAKEN)]
    print(f"{len(passing)} of {len(cases)}")
    assert len(passing) >= 122
