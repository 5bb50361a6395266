import pytest
from django.urls import resolve

from orchestra import engine
from orchestra.admin import finding
from orchestra.models import Incident
from project.expenses.models import Expense
from project.orders.models import Order
from tests.admin.console import ROOT, choose_all, listed
from tests.factories import ExpenseFactory, login, people
from tests.helpers import failing, incident
from tests.inbox.visiting import words

pytestmark = pytest.mark.django_db


@pytest.fixture
def start(flow):
    flow.begin.then(flow.task("t", assignee="holder"), failing(flow, "s"))
    people("clerk other")

    def start(subject=None, holder="other", **options):
        return engine.start(flow, subject=subject, variables={"holder": login(holder)}, **options)

    start(ExpenseFactory(purpose="Something else"))
    return start


def found(client, term, model="instance"):
    return set(client.get(f"{ROOT}{model}/", {"q": term}).context["cl"].result_list)


def test_an_instance_is_found_by_any_id_and_by_its_key(admin_client, start):
    instance = start(unique_key="invoice-7")
    task = instance.tasks.get()
    ids = [instance.pk, task.pk, task.token_id, incident(instance).pk, instance.pk.hex.upper()]
    for term in [*ids, instance.pk.hex[-8:], f" {instance} ", "invoice-7"]:
        assert found(admin_client, term) == {instance}, term
    assert found(admin_client, instance.pk.hex[-8:], "incident") == {incident(instance)}


def test_by_its_subjects_words_or_key_and_the_row_names_it(admin_client, start):
    laptop = start(ExpenseFactory(purpose="Laptop stand"))
    order = start(Order.objects.create(pk=902))
    assert found(admin_client, "stand lap") == {laptop}
    assert found(admin_client, "Order 902") == found(admin_client, "#902") == {order}
    for model in ("instance", "incident", "task", "token"):
        assert "Laptop stand" in words(admin_client.get(f"{ROOT}{model}/?q=laptop"))
    assert "Laptop stand" in words(choose_all(admin_client, f"{ROOT}incident/?q=laptop", "fail"))


def test_by_a_person(admin_client, start):
    [asker] = people("asker", first_name="Product", last_name="Designer")
    asked, held, decided = start(by=asker), start(holder="clerk"), start(holder="clerk")
    task = decided.tasks.get()
    engine.complete(task, by=task.assignee)
    assert found(admin_client, login("clerk").upper()) == {held, decided}
    assert found(admin_client, "product designer") == {asked}
    assert found(admin_client, "asker@example.com") == {asked}


def test_a_subject_search_obeys_that_admin(client, log_in, start, monkeypatch):
    cheap = start(ExpenseFactory(purpose="Laptop", total=5))
    dear = start(ExpenseFactory(purpose="Laptop", total=5_000))
    log_in("view_instance")
    assert found(client, "Laptop") == set()
    log_in("view_instance", "view_expense")
    assert found(client, "Laptop") == {cheap, dear}
    own = resolve(ROOT).func.admin_site.get_model_admin(Expense)
    monkeypatch.setattr(own, "get_queryset", lambda request: Expense.objects.filter(total__lt=9))
    assert found(client, "Laptop") == {cheap}
    assert found(client, f"expense {dear.subject_id}") == set()


def test_a_search_that_is_cut_short_says_so(admin_client, start, monkeypatch):
    monkeypatch.setattr(finding, "MAX_MATCHES", 3)
    [owner] = people("owner")
    Expense.objects.bulk_create(
        Expense(owner=owner, purpose="Taxi", total=1) for _ in range(finding.MAX_MATCHES + 1)
    )
    assert "only the newest" in words(admin_client.get(f"{ROOT}instance/?q=taxi"))


def test_a_message_is_found_by_name_or_key(admin_client, start):
    payment = engine.send("payment", key="A-7")
    engine.send("delivered", key="B")
    assert (
        found(admin_client, "Pay", "message") == found(admin_client, "A-7", "message") == {payment}
    )
    assert "Some messages match" in words(admin_client.get(f"{ROOT}instance/?q=A-7"))


def test_a_tenant_finds_only_its_own(admin_client, settings, start):
    ours = start(ExpenseFactory(purpose="Laptop"), tenant="a")
    theirs = start(ExpenseFactory(purpose="Laptop"), tenant="b")
    settings.ORCHESTRA = {"TENANT_RESOLVER": lambda request: "a"}
    assert found(admin_client, "Laptop") == found(admin_client, login("other")) == {ours}
    assert found(admin_client, theirs.pk) == set()
    assert listed(admin_client, f"{ROOT}incident/?q=boom") == {Incident.objects.get(instance=ours)}


@pytest.mark.parametrize("term", ["9" * 40, "'\"%_\\", "x " * 500, "expense -1", "#"])
def test_an_odd_search_finds_nothing(admin_client, start, term):
    assert found(admin_client, term) == set()


def test_a_person_finds_their_own_tasks_and_a_pasted_name_its_subject(admin_client, flow):
    first, second = people("first second")
    flow.begin.then(flow.task("a", users=[first]), flow.task("b", users=[second]))
    instance = engine.start(flow, subject=ExpenseFactory(purpose="Train fare"))
    assert found(admin_client, login("first"), "task") == {instance.tasks.get(node="a")}
    assert found(admin_client, str(instance.subject)) == {instance}
    assert found(admin_client, "x", "workflowversion") == {instance.version}


def test_a_search_tells_of_a_matching_message_only_to_those_who_may_view_messages(client, log_in):
    engine.send("payment", key="invoice-7")
    url = f"{ROOT}instance/?q=invoice-7"
    log_in("view_instance")
    assert "messages match" not in client.get(url).text
    log_in("view_instance", "view_message")
    assert "messages match" in client.get(url).text
