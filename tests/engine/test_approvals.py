import pytest
from django.core.exceptions import PermissionDenied
from django.utils import timezone

from orchestra import Workflow, engine
from orchestra.definition.catalogue import catalogue
from orchestra.exceptions import Conflict, InvalidInput
from orchestra.models import Task
from orchestra.store import recipients
from tests.factories import ExpenseFactory, User, login, people
from tests.helpers import DAY, decide, failing, fresh, incident, status, tasks_of, writes_nothing

pytestmark = pytest.mark.usefixtures("workflows")


@pytest.fixture(autouse=True)
def cast(db):
    global asker, a, b, c, boss
    asker, a, b, c, boss = people("asker a b c boss")


def define(approvers=None, id="ok", **options):
    flow = Workflow("w", replace=True)
    approvers = [a, b, c] if approvers is None else approvers
    approval = flow.begin.then(flow.approval(id, approvers, into="answers", **options))
    for outcome in ("approve", "reject", *["send_back"] * options.get("send_back", 0)):
        approval.on(outcome).then(flow.end(outcome))
    return flow


def start(approvers=None, **options):
    return engine.start(define(approvers, **options), by=asker)


def holders():
    return [task.assignee for task in Task.objects.open().order_by("pk")]


def task_for(user):
    return Task.objects.open().get(assignee=user)


def deactivate(user):
    User.objects.filter(pk=user.pk).update(is_active=False)


def test_they_are_asked_in_order_and_the_result_lists_their_answers():
    instance = start()
    for user in (a, b, c):
        assert holders() == [user]
        assert task_for(user).item == user.pk
        decide(user, "approve", note=user.username)
    assert fresh(instance).end_node == "approve"
    answers = fresh(instance).variables["answers"]
    assert [(one["by"], one["data"]["note"]) for one in answers] == [
        (user.pk, user.username) for user in (a, b, c)
    ]


@pytest.mark.parametrize("parallel", [False, True])
@pytest.mark.parametrize(
    ("need", "answers", "expected"),
    [
        ("all", "approve reject", "reject"),
        ("all", "approve send_back", "send_back"),
        (2, "approve approve", "approve"),
        (2, "reject approve approve", "approve"),
        (2, "reject reject", "reject"),
        (1, "reject send_back", "send_back"),
        ("majority", "approve reject reject", "reject"),
    ],
)
def test_it_ends_as_soon_as_the_outcome_is_certain(parallel, need, answers, expected):
    instance = start(need=need, parallel=parallel, send_back=True)
    assert len(holders()) == (3 if parallel else 1)
    for user, outcome in zip((a, b, c), answers.split(), strict=False):
        assert status(instance) == "running"
        decide(user, outcome)
    assert fresh(instance).end_node == expected
    assert holders() == []


@pytest.mark.parametrize(
    "approvers",
    [
        lambda: [a, a.pk, login("a"), b],
        lambda: str([login(name) for name in "aba"]),
        lambda: lambda ctx: (user for user in (a, b, a)),
        lambda: User.objects.filter(pk__in=[a.pk, b.pk]).order_by("pk"),
    ],
    ids=["list", "expression", "function", "queryset"],
)
def test_a_name_given_twice_is_asked_once(approvers):
    start(approvers(), parallel=True)
    assert holders() == [a, b]


@pytest.mark.parametrize(
    ("approvers", "options", "cause"),
    [
        (list, {}, "has no approver"),
        (lambda: [a, asker], {}, f"{login('asker')} asked for 'ok', and is an approver"),
        (lambda: [a, "nobody"], {}, "'nobody', is no active user"),
        (lambda: [a, None], {}, "expected a user, but got null"),
        (lambda: [a], {"need": 2}, "needs 2 approvers, and has 1"),
        (lambda: [a, b], {"requester": repr(login("b"))}, f"{login('b')} asked for"),
        (lambda: [a], {"requester": "null"}, "has no requester"),
        (lambda: lambda ctx: range(10**9), {}, "limit of 100"),
    ],
)
def test_nobody_is_asked_if_the_people_are_wrong(approvers, options, cause):
    assert cause in incident(start(approvers(), **options)).message
    assert holders() == []


def test_with_no_starter_there_is_no_requester():
    assert "has no requester" in incident(engine.start(define())).message


def test_a_subject_that_has_gone_is_not_approved(workflows):
    expense = ExpenseFactory()
    instance = engine.start(define(), subject=expense, by=asker)
    expense.delete()
    with writes_nothing(), pytest.raises(Conflict, match="deleted"):
        decide(a, "approve")
    workflows.drain()
    engine.retry(incident(instance))
    assert "deleted" in incident(instance).message


def test_the_requester_gets_no_vote_by_any_way():
    start(parallel=True)
    engine.delegate(a, asker, by=a)
    assert tasks_of(asker) == []
    with pytest.raises(PermissionDenied):
        engine.complete(task_for(a), "approve", by=asker)
    with pytest.raises(PermissionDenied):
        engine.assign(task_for(b), asker, by=engine.SYSTEM)


def test_two_votes_in_one_hand_count_once_and_the_other_goes_home():
    instance = start(parallel=True, need=2)
    first, second, _ = Task.objects.order_by("pk")
    engine.assign(second, a, by=b)
    engine.complete(first, "approve", by=a)
    with writes_nothing(), pytest.raises(PermissionDenied):
        engine.complete(second, "approve", by=a)
    assert holders() == [b, c]
    assert not instance.incidents.exists()


@pytest.mark.parametrize("parallel", [False, True])
def test_an_approver_does_not_stand_in_for_another_in_the_same_round(parallel):
    instance = start([a, b], parallel=parallel)
    engine.delegate(a, b, by=a)
    theirs = task_for(a)
    assert theirs not in tasks_of(b)
    assert theirs not in Task.objects.all()._all_actionable_by(b, None)
    assert recipients.of_task(theirs) == {str(a.pk)}
    with writes_nothing(), pytest.raises(PermissionDenied):
        engine.complete(theirs, "approve", by=b)
    with writes_nothing(), pytest.raises(PermissionDenied):
        engine.claim(theirs, by=b)
    decide(a, "approve")
    decide(b, "approve")
    assert fresh(instance).end_node == "approve"


def test_an_approver_of_another_round_may_stand_in():
    start([b])
    instance = start([a, c], need=1)
    engine.delegate(a, b, by=a)
    assert task_for(a) in Task.objects.all()._all_actionable_by(b, None)
    engine.complete(task_for(a), "approve", by=b)
    assert fresh(instance).end_node == "approve"


def test_an_approver_who_has_voted_for_a_leaver_leaves_an_incident_for_a_reassignment():
    instance = start([a, b])
    engine.assign(task_for(a), b, by=a)
    deactivate(a)
    decide(b, "approve")
    task = Task.objects.open().get()
    with pytest.raises(PermissionDenied):
        engine.complete(task, "approve", by=b)
    engine.retry(incident(instance))
    assert "has voted already" in incident(instance).message
    engine.assign(task, boss, by=engine.SYSTEM)
    assert not instance.incidents.open().exists()
    decide(boss, "approve")
    assert fresh(instance).end_node == "approve"


def test_one_stand_in_for_two_approvers_has_one_vote():
    instance = start([a, b], parallel=True)
    for user in (a, b):
        engine.delegate(user, boss, by=user)
    decide(boss, "approve")
    assert tasks_of(boss) == []
    decide(b, "approve")
    first, second = fresh(instance).variables["answers"]
    assert first["on_behalf_of"] == a.pk
    assert "on_behalf_of" not in second


def test_each_round_of_a_loop_has_its_own_votes(flow):
    approval = flow.begin.then(flow.approval("ok", [a, b], send_back=True))
    approval.on("send_back").then(approval)
    approval.otherwise().then(flow.end("over"))
    instance = engine.start(flow, by=asker)
    for user, outcome in ((a, "approve"), (b, "send_back"), (a, "approve"), (b, "approve")):
        decide(user, outcome)
    assert status(instance) == "completed"


def test_an_approver_who_has_left_keeps_the_task_open_beside_one_incident(workflows):
    instance = start([a])
    deactivate(a)
    workflows.drain()
    workflows.drain()
    assert "may no longer act" in instance.incidents.get().message
    User.objects.update(is_active=True)
    engine.retry(incident(instance))
    assert not instance.incidents.open().exists()
    decide(a, "approve")
    assert status(instance) == "completed"


def test_each_task_is_due_reminded_and_escalated_from_its_own_opening(workflows, mailoutbox):
    instance = start([a, b], due=3 * DAY, remind=2 * DAY, escalate_to=lambda ctx: boss)
    workflows.advance(days=1)
    decide(a, "approve")
    workflows.advance(days=2, hours=23)
    assert holders() == [b]
    workflows.advance(hours=1)
    assert holders() == [boss]
    workflows.advance(days=1)
    assert [mail.to[0][:2] for mail in mailoutbox] == ["b@", "bo"]
    assert tasks_of(b) == []
    decide(boss, "approve")
    assert status(instance) == "completed"


@pytest.mark.parametrize("to", ["null", "'asker'", "'a'", "'c'", "missing"])
def test_a_task_that_cannot_be_escalated_stays_with_an_incident(workflows, to):
    deactivate(c)
    instance = start([a, b], due=DAY, escalate_to=to)
    decide(a, "approve")
    workflows.advance(days=1)
    assert incident(instance).node == "ok"
    decide(b, "approve")
    assert status(instance) == "completed"


def test_a_failed_escalation_is_retried_or_skipped(workflows):
    instance = start([a, b], parallel=True, due=DAY, escalate_to="to")
    workflows.advance(days=1)
    first, second = instance.incidents.order_by("pk")
    engine.retry(first, variables={"to": login("boss")})
    engine.skip(second)
    assert holders() == [boss, b]
    assert not instance.incidents.open().exists()


def test_a_rescheduled_task_is_escalated_at_its_new_time(workflows):
    start([a], due=DAY, escalate_to=repr(login("boss")))
    engine.reschedule(task_for(a), timezone.now() + 3 * DAY)
    workflows.advance(days=2)
    assert holders() == [a]
    workflows.advance(days=1)
    assert holders() == [boss]


def test_a_task_that_was_handed_on_is_given_back_to_its_approver():
    start([a])
    engine.assign(task_for(a), boss, by=a)
    engine.unclaim(task_for(boss), by=boss)
    assert holders() == [a]


def test_a_migration_keeps_the_votes_and_takes_the_new_duties(workflows, mailoutbox):
    instance = start([a, b], due=2 * DAY, remind=DAY)
    decide(a, "approve")
    define([a, b], id="new", due=2 * DAY, escalate_to=repr(login("boss")))
    engine.migrate(instance, mapping={"ok": "new"})
    with pytest.raises(PermissionDenied):
        engine.assign(task_for(b), a, by=b)
    workflows.advance(days=2)
    assert mailoutbox == []
    decide(boss, "approve")
    assert fresh(instance).end_node == "approve"


def test_it_is_not_migrated_to_a_plain_task():
    instance = start()
    flow = Workflow("w", replace=True)
    flow.begin.then(flow.task("ok"))
    with pytest.raises(InvalidInput, match="another kind"):
        engine.migrate(instance)


def test_a_redrive_keeps_the_votes_and_has_one_of_each_watcher(flow):
    approval = flow.approval("ok", [a, b], due=DAY, remind=DAY, escalate_to=repr(login("boss")))
    flow.begin.then(approval, failing(flow, "f"))
    instance = engine.start(flow, by=asker)
    decide(a, "approve")
    engine.fail(incident(instance))
    successor = engine.redrive(instance)
    assert holders() == [b]
    assert successor.tokens.live().filter(role="watcher").count() == 2
    with pytest.raises(PermissionDenied):
        engine.assign(task_for(b), a, by=b)


def test_escalation_needs_a_due_time():
    assert "Give due=" in str(catalogue.find(define(escalate_to=repr(login("boss")))).problems[0])


@pytest.mark.parametrize("parallel", [False, True])
def test_an_approver_who_answers_a_colleagues_task_swaps_with_them(parallel):
    instance = start([a, b], parallel=parallel)
    engine.assign(first := task_for(a), b, by=a)
    engine.complete(first, "approve", by=b)
    assert holders() == [a]
    decide(a, "approve")
    assert fresh(instance).end_node == "approve"


def test_skipping_an_approver_who_has_left_counts_as_no_approval(workflows):
    instance = start(need=2)
    deactivate(a)
    workflows.drain()
    engine.skip(incident(instance))
    decide(b, "approve")
    assert holders() == [c]
    decide(c, "approve")
    assert fresh(instance).end_node == "approve"


@pytest.mark.parametrize("change", [{"need": 4}, {"requester": "'a'"}])
def test_a_migration_that_an_approval_could_not_honour_is_refused(change):
    def everyone(ctx):
        return [a, b, c]

    instance = start(everyone)
    define(everyone, **change)
    with writes_nothing(), pytest.raises(InvalidInput, match="target version"):
        engine.migrate(instance)


def test_a_task_that_a_stand_in_gives_back_returns_to_its_holder(flow):
    flow.begin.then(flow.task("t", users=[a]))
    engine.assign(task := engine.start(flow).tasks.get(), boss, by=a)
    engine.delegate(boss, c, by=boss)
    engine.claim(task, by=c)
    engine.unclaim(task, by=c)
    assert holders() == [boss]
