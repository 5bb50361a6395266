"""Files that were written to run on Operaton, Camunda 7 and 8, and Flowable."""

from datetime import date

import pytest

from orchestra import Workflow, engine
from orchestra.checks import check_workflows
from orchestra.formats import bpmn
from orchestra.models import Instance
from tests.conformance import corpus
from tests.factories import people
from tests.helpers import fresh, tasks_of
from tests.inbox.visiting import as_user

pytestmark = pytest.mark.usefixtures("workflows")
ROOT = corpus.ROOT / "examples"
FILES = corpus.cases(
    lambda: sorted(p for p in ROOT.rglob("*") if p.name.endswith((".bpmn", ".bpmn20.xml")))
)
# Each has a timer start that is no schedule, and runs when it is given schedule=.
WITH_A_PROBLEM = {"order-handling.bpmn", "loan-granting.bpmn"}


@pytest.fixture(autouse=True)
def _corpus(db):
    corpus.require(FILES[0])


def test_all_but_the_listed_files_have_no_problem():
    failing = [path for path in FILES if any(found["problems"] for found in bpmn.survey(path))]
    assert sorted(path.name for path in failing) == sorted(WITH_A_PROBLEM)
    print(f"{len(FILES) - len(failing)} of {len(FILES)}")


def load(pattern, **options):
    """Load a file with its tables and forms, and stand in for whatever else it needs."""
    [path] = ROOT.glob(pattern)
    folder = path.parent
    results = options.pop("results", {})
    flow = Workflow.from_bpmn(
        path, decisions=list(folder.glob("*.dmn")) or None, forms=folder, name="w", **options
    )
    for (id, role), gap in list(flow._draft.from_a_file.gaps.items()):
        if gap.urgency.name == "NEEDED":
            result = results.get(id)
            flow.handler(id, role=role)(result if callable(result) else lambda ctx, r=result: r)
    assert [error for error in check_workflows() if error.is_serious()] == []
    return flow


def fill_in(user, **data):
    """Send the user's oldest task from its page."""
    response = as_user(user).post(f"/inbox/tasks/{tasks_of(user)[0].pk}/", data)
    assert response.status_code == 302, response.context["form"].errors


def send_start_form(user, **data):
    client = as_user(user)
    once = client.get("/inbox/new/w/").context["once"]
    response = client.post("/inbox/new/w/", {"_once": once, **data})
    assert response.status_code == 302, response.context["form"].errors
    return Instance.objects.get()


def test_camundas_invoice_with_a_start_form_and_a_task_form():
    load("camunda*/usertask-task-camunda-forms/*.bpmn")
    [demo] = people("demo")
    instance = send_start_form(demo, creditor="Acme", amount="30", invoiceNumber="C-1")
    fill_in(demo, approved="true", approvedBy="Finance")
    instance = fresh(instance)
    assert instance.end_node == "EndEvent_1"
    assert (instance.variables["amount"], instance.variables["approved"]) == ("30", "true")


def test_flowables_decision_task():
    flow = load("flowable*/flowable-intro/dmn.bpmn20.xml")
    instance = engine.start(flow, variables={"name": "Flowable"})
    assert (instance.end_node, instance.variables["resultVariable"]) == ("end", "is cool")


def test_flowables_vacation_request_goes_round_once(user):
    load("flowable*/spring-boot-example/VacationRequest.bpmn20.xml")
    request = {"numberOfDays": "5", "startDate": "2030-07-01", "vacationMotivation": "Rest"}
    instance = send_start_form(user, **request)
    fill_in(user, vacationApproved="Reject")
    fill_in(user, **request | {"numberOfDays": "3"}, resendRequest="Yes")
    fill_in(user, vacationApproved="Approve")
    instance = fresh(instance)
    assert instance.end_node == "theEnd1"
    assert instance.variables["numberOfDays"] == 3
    assert instance.variables["startDate"] == date(2030, 7, 1)


@pytest.mark.parametrize(("amount", "end"), [(50_000, "Approved"), (50_001, "Review")])
def test_operatons_credit_decision(amount, end):
    flow = load("operaton*/core-examples-dmn-decision/*.bpmn")
    instance = engine.start(flow, variables={"riskLevel": "MEDIUM", "requestedAmount": amount})
    assert instance.end_node == f"EndEvent_{end}"


def test_operatons_requisition_with_listeners_and_a_computed_timer(workflows):
    results = {"determine-routing:on_end": lambda ctx: ctx.variables["routingResult"]}
    flow = load("operaton*/use-cases-approval-sla-metrics/*.bpmn", results=results)
    [director] = people("director", groups=["directors"])
    instance = engine.start(flow, variables={"amount": 20_000})
    workflows.advance(seconds=3)
    assert instance.events.filter(node="record-sla-breach", kind="step_completed").exists()
    engine.complete(tasks_of(director)[0], data={"approved": True}, by=director)
    assert fresh(instance).end_node == "end-approved"


def test_operatons_loan_goes_to_an_underwriter():
    results = {"Task_CreditScore": {"creditScore": 650}}
    flow = load("operaton*/use-cases-loan-application/*.bpmn", results=results)
    [underwriter] = people("underwriter", groups=["underwriters"])
    instance = engine.start(flow, variables={"loanAmount": 1000})
    fill_in(underwriter)
    assert fresh(instance).end_node == "EndEvent_UnderwriterPending"


def test_operatons_leave_request_with_inline_forms():
    flow = load("operaton*/core-examples-user-task-forms/*.bpmn")
    [employee], [manager] = people("a", groups=["employees"]), people("b", groups=["managers"])
    instance = engine.start(flow)
    days = {"startDate": "2030-07-01", "endDate": "2030-07-05"}
    fill_in(employee, employeeName="A", leaveType="annual", **days)
    fill_in(manager, approved="on")
    assert fresh(instance).end_node == "EndEvent_LeaveApproved"


def test_operatons_expense_needs_approval_by_its_table():
    results = {"ServiceTask_AnalyzeReceipt": {"matchResult": "MATCH"}}
    flow = load("operaton*/use-cases-expense-reimbursement/*.bpmn", results=results)
    [finance] = people("finance", groups=["finance"])
    cheap = engine.start(flow, variables={"kind": "MEALS", "statedCost": 50})
    dear = engine.start(flow, variables={"kind": "MEALS", "statedCost": 50.01})
    fill_in(finance)
    assert cheap.end_node == "EndEvent_Reimbursed"
    assert fresh(dear).end_node == "EndEvent_Rejected"


def test_flowing_retails_order_is_correlated_by_feel(workflows):
    flow = load("flowing-retail/java-order-zeebe/*.bpmn")
    keys = {
        f"CorrelationId_{name}": name for name in ("RetrievePayment", "FetchGoods", "ShipGoods")
    }
    instance = engine.start(flow, variables=keys)
    events = ("PaymentReceivedEvent", "GoodsFetchedEvent", "GoodsShippedEvent")
    for name, key in zip(events, keys.values(), strict=True):
        engine.send(name, key=key)
        workflows.drain()
    assert fresh(instance).end_node == "EndEvent_02dgehc"


def test_flowing_retails_payment_is_paid_from_credit():
    instance = engine.start(load("flowing-retail/java-payment-zeebe/*.bpmn"))
    assert instance.status == "completed"
    assert instance.events.filter(node="EndEvent_0769is9", kind="step_completed").exists()
