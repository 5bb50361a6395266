"""Who is told what, and what becomes of a notice that cannot be delivered."""

import re
from datetime import UTC, datetime
from io import StringIO

import pytest
from django.contrib.auth.models import Group
from django.core.management import call_command
from django.urls import reverse
from django.utils import timezone, translation
from django.utils.translation import gettext_lazy

from orchestra import ForEach, Workflow, engine
from orchestra.checks.settings import check_settings
from orchestra.exceptions import DefinitionError, Fatal
from orchestra.inbox import remind
from orchestra.models import Instance
from orchestra.models.notice import PendingNotice
from orchestra.reading.health import doctor
from orchestra.workers.notices import attempts
from orchestra.workers.worker import Worker
from project.expenses.models import Expense
from tests.database import ALIAS, atomic
from tests.factories import ExpenseFactory, User, UserFactory, login, people
from tests.helpers import DAY, HOUR, decide, failing, incident, signal
from tests.inbox.visiting import as_user, claim_of, words
from tests.notifiers import FIRST

pytestmark = pytest.mark.django_db


def fail_for(*names, error=ConnectionError):
    def before(notice):
        if notice.recipient.email.partition("@")[0] in names:
            raise error(f"No way to {notice.recipient.email}")

    return before


def offer(flow, **options):
    flow.begin.then(flow.task("check", **options))
    return engine.start(flow)


def test_a_site_with_no_notifier_writes_no_row(owner, reviewer, colleague):
    claim = claim_of(owner)
    engine.comment(claim, "Hello", by=owner)
    engine.delegate(reviewer, colleague, by=reviewer)
    engine.cancel(claim)
    assert not PendingNotice.objects.exists()


def test_nobody_hears_of_what_was_rolled_back(heard, workflows, owner, reviewer):
    with pytest.raises(ZeroDivisionError), atomic():  # noqa: PT012
        claim_of(owner)
        raise ZeroDivisionError
    workflows.drain()
    assert heard == []


def test_each_move_of_a_task_is_told_to_those_it_concerns(
    heard, workflows, owner, reviewer, colleague
):
    def told():
        workflows.drain()
        return heard.take()

    claim = claim_of(owner)
    task = claim.tasks.get()
    assert told() == [("task_offered", "colleague"), ("task_offered", "reviewer")]
    engine.assign(task, reviewer, by=engine.SYSTEM)
    assert told() == [("task_assigned", "reviewer")]
    engine.unclaim(task, by=reviewer)
    assert told() == [("task_offered", "colleague")]
    engine.comment(task, "Why?", by=reviewer)
    assert told() == [("comment", "colleague"), ("comment", "owner")]
    engine.cancel(claim, by=owner)
    assert told() == [
        ("request_ended", "owner"),
        ("task_withdrawn", "colleague"),
        ("task_withdrawn", "reviewer"),
    ]
    assert not PendingNotice.objects.exists()


def test_an_approver_is_reminded_and_their_boss_told_of_an_escalation(heard, workflows, flow):
    asker, approver, boss = people("asker approver boss")
    times = {"due": 3 * DAY, "remind": 2 * DAY}
    flow.begin.then(flow.approval("ok", [approver], escalate_to=lambda ctx: boss, **times))
    engine.start(flow, by=asker)
    workflows.advance(days=3)
    assert [(notice.kind, notice.recipient) for notice in heard] == [
        ("task_assigned", approver),
        ("task_reminder", approver),
        ("task_escalated", boss),
    ]


def test_a_notice_lapses_when_its_task_closes_or_passes_on(heard, workflows, flow):
    one, two = people("one two")
    task = offer(flow, users=[one, two]).tasks.get()
    engine.assign(task, one, by=engine.SYSTEM)
    engine.assign(task, two, by=engine.SYSTEM)
    engine.complete(engine.start(flow).tasks.get(), by=one)
    workflows.drain()
    assert heard.take() == [("task_assigned", "two")]
    assert not PendingNotice.objects.exists()


def test_a_superusers_stand_in_is_not_told_of_what_they_may_not_open(heard, workflows, flow):
    [root] = people("root", is_superuser=True)
    [clerk] = people("clerk", permissions=["view_task"])
    cover, helper = people("cover helper")
    flow.begin.then(flow.task("check", permission="orchestra.view_task"))
    engine.delegate(root, cover, by=root)
    engine.delegate(clerk, helper, by=root)
    workflows.drain()
    assert heard.take() == [("stand_in_named", name) for name in ("clerk", "cover", "helper")]
    instance = engine.start(flow)
    engine.comment(instance, "Hello", by=engine.SYSTEM)
    workflows.drain()
    assert {notice.recipient for notice in heard} == {root, clerk, helper}
    assert len(heard) == 6


@pytest.mark.parametrize(
    ("outcome", "why"), [("decline", "“Confirm”: Declined"), (None, "Nobody answered “Confirm”")]
)
def test_the_requester_is_told_why_a_request_came_back(heard, workflows, flow, owner, outcome, why):
    confirm = flow.begin.then(flow.wait("confirm", outcomes=["decline"]))
    confirm.then(revise := flow.task("revise", users=[owner]))
    confirm.after(DAY).then(revise)
    instance = engine.start(flow, by=owner)
    if outcome:
        signal(instance, "confirm", outcome)
    workflows.advance(DAY)
    [notice] = heard
    assert why in notice.body


def test_a_late_notice_quotes_its_cause_and_not_what_came_after(heard, workflows, owner, reviewer):
    claim = claim_of(owner)
    decide(reviewer, "send_back", comment="Not the minibar")
    engine.comment(claim, "On it", by=owner)
    workflows.drain()
    [notice] = [notice for notice in heard if notice.recipient == owner]
    assert "Not the minibar" in notice.body


def test_a_late_notice_of_a_decision_shows_what_was_decided(heard, workflows, owner, reviewer):
    claim = claim_of(owner, total=600)
    decide(reviewer, "reject", comment="No")
    Expense.objects.update(total=60_000)
    workflows.drain()
    [notice] = [notice for notice in heard if notice.kind == "request_ended"]
    assert notice.instance == claim
    assert "600.00" in notice.title
    assert "Total in euros: 600" in notice.body
    assert not re.search("60[,.]?000", notice.title + notice.body.partition("http")[0])


def test_a_notice_is_in_its_readers_language_and_zone(heard, workflows, flow, settings, caplog):
    locales = {"berlin": ("de", "Europe/Berlin"), "plain": None, "lost": (None, "Nowhere")}
    settings.TIME_ZONE = "UTC"
    settings.ORCHESTRA |= {"USER_LOCALE": lambda user: locales[user.email.partition("@")[0]]}
    berlin, plain, lost = users = people("berlin plain lost")
    flow.begin.then(flow.task("check", users=users, due="at", description="Begin ${at}."))
    with translation.override("fr"), timezone.override("Asia/Tokyo"):
        engine.start(flow, variables={"at": datetime(2099, 1, 5, 9, 30, tzinfo=UTC)})
        workflows.drain()
    bodies = {notice.recipient: notice.body for notice in heard}
    assert bodies[berlin].count("5. Januar 2099 10:30 CET") == 2
    assert bodies[plain].count("Jan. 5, 2099, 9:30 a.m. UTC") == 2
    assert bodies[lost] == bodies[plain]
    assert "locale_failed" in caplog.text


def test_a_task_for_a_crowd_is_one_row_and_all_are_told(heard, workflows, flow, request):
    count = 5_000 if request.config.getoption("full") else 600
    User.objects.bulk_create(User(**{User.USERNAME_FIELD: login(f"u{n}")}) for n in range(count))
    Group.objects.create(name="crowd").user_set.add(*User.objects.all())
    offer(flow, groups=["crowd"])
    assert PendingNotice.objects.count() == 1
    workflows.drain()
    assert len(heard) == len({n.recipient for n in heard}) == len({n.id for n in heard}) == count


def test_a_retry_tells_only_those_who_were_missed(heard, also_heard, workflows, flow):
    heard.before = fail_for("b", "c", "d")
    offer(flow, users=people("a b c d e"))
    workflows.advance(minutes=10)
    assert {name for _, name in heard.take()} == {"a", "e"}
    del heard.before
    workflows.advance(hours=1)
    assert {notice.id for notice in heard} < {notice.id for notice in also_heard}
    assert [name for _, name in heard.take()] == ["b", "c", "d"]
    assert len(also_heard) == 5


def test_a_refusal_is_given_up_after_a_week(heard, workflows, flow):
    heard.before = fail_for("a", error=Fatal)
    offer(flow, users=people("a"))
    workflows.advance(days=6)
    assert PendingNotice.objects.get().attempts == 7
    workflows.advance(days=1)
    assert not PendingNotice.objects.exists()


def test_refusals_are_given_up_though_one_attempt_cannot_reach_them_all(
    heard, workflows, flow, monkeypatch
):
    monkeypatch.setattr(attempts, "MAX_RECIPIENTS", 2)
    heard.before = fail_for(*"abcde", error=Fatal)
    offer(flow, users=people("a b c d e"))
    workflows.advance(days=6)
    assert PendingNotice.objects.exists()
    workflows.advance(days=1)
    assert not PendingNotice.objects.exists()


def test_a_failing_notice_shows_in_the_doctor_and_the_admin(heard, workflows, flow):
    heard.before = fail_for("a")
    offer(flow, users=people("a"))
    workflows.advance(minutes=1)
    warning = f"1 notice(s) keep failing in {FIRST}. The oldest: ConnectionError: No way to a@"
    assert any(line.startswith(warning) for line in doctor.warnings(ALIAS))
    client = as_user(UserFactory(is_staff=True, is_superuser=True))
    assert "1 Failing notices" in words(client.get(reverse("admin:app_list", args=["orchestra"])))
    listing = reverse("admin:orchestra_pendingnotice_changelist")
    assert "ConnectionError: No way" in words(client.get(listing, {"failing": "yes"}))
    form = {"action": "delete_selected", "_selected_action": PendingNotice.objects.get().pk}
    viewer = UserFactory(is_staff=True, permissions=["view_pendingnotice"])
    as_user(viewer).post(listing, form | {"post": "yes"})
    assert PendingNotice.objects.exists()
    client.post(listing, form | {"post": "yes"})
    assert not PendingNotice.objects.exists()


def test_the_notices_of_a_removed_notifier_are_kept_and_reported(heard, workflows, flow, settings):
    heard.before = fail_for("a")
    offer(flow, users=people("a"))
    workflows.drain()
    settings.ORCHESTRA = {}
    workflows.advance(hours=1)
    assert any("The settings lack that notifier" in line for line in doctor.warnings(ALIAS))


def test_forgetting_and_purging_cover_undelivered_notices(heard, flow, time_machine):
    [ann] = people("ann")
    heard.before = fail_for("ann")
    flow.begin.then(flow.notify("tell", [ann], "For ${who}"))
    engine.start(flow, variables={"who": ann.email})
    Worker().drain()
    time_machine.move_to(timezone.now() + HOUR)
    assert "ann@" in PendingNotice.objects.get().error
    engine.forget(ann)
    assert "ann@" not in str(PendingNotice.objects.values().get())
    call_command("orchestra_purge", older_than="PT1M", stdout=StringIO())
    assert Instance.objects.exists()
    time_machine.shift(DAY)
    call_command("orchestra_purge", older_than="PT1M", stdout=StringIO())
    assert not Instance.objects.exists()
    assert not PendingNotice.objects.exists()


def test_operators_are_told_once_for_each_cause_with_a_count(heard, workflows, flow, settings):
    settings.ORCHESTRA |= {"OPERATORS": "operators"}
    people("blind", groups=["operators"])
    assert any("Nobody is told of incidents" in line for line in doctor.warnings(ALIAS))
    people("operator", groups=["operators"], permissions=["view_incident", "view_instance"])
    flow.begin.then(failing(flow, "pay", for_each=ForEach("[1, 2]")))
    for _ in range(3):
        engine.start(flow)
    workflows.drain()
    [notice] = heard
    assert notice.title.startswith("6 incidents at “pay”")
    assert "boom" in notice.body
    for _ in range(2):
        engine.start(flow)
        workflows.advance(minutes=20)
    assert len(heard) == 1
    for instance in Instance.objects.all():
        engine.fail(instance.incidents.open().first())
    workflows.advance(hours=3)
    assert [notice.title.partition(" (")[0] for notice in heard[1:]] == [
        "5 instances have failed",
        "4 incidents at “pay”",
    ]
    assert "Failed at “pay”." in heard[1].body


def test_an_inline_reminder_covers_the_tasks_that_its_own_turn_opens(workflows, flow, mailoutbox):
    flow.begin.then(flow.task("a", users=people("one two")), flow.step(remind))
    engine.start(flow)
    workflows.drain()
    assert sorted(mail.to[0] for mail in mailoutbox) == ["one@example.com", "two@example.com"]


class TestNotify:
    def test_it_says_what_was_so_then_and_an_outsider_gets_only_that(self, heard, workflows, flow):
        owner, outsider, leaver = people("owner outsider leaver")
        User.objects.filter(pk=leaver.pk).update(is_active=False)
        tell = flow.notify("tell", [owner, outsider, leaver], "Paid ${sum}\nwith ${password}")
        flow.begin.then(tell).then(flow.assign("later", {"sum": "0"}))
        values = {"sum": 600, "password": "hunter2", "other": "unread"}
        instance = engine.start(flow, variables=values, by=owner)
        stored = str(PendingNotice.objects.get().data)
        assert "hunter2" not in stored
        assert "unread" not in stored
        workflows.drain()
        told = {notice.recipient: notice for notice in heard}
        assert told.keys() == {owner, outsider}
        assert told[owner].title == told[outsider].title == "Paid 600"
        assert told[owner].instance == instance
        assert told[owner].url.endswith(f"/requests/{instance.pk}/")
        assert told[outsider].body == f"Paid 600\nwith {'*' * 20}"
        assert told[outsider].instance is None
        assert told[outsider].url == ""

    def test_it_reads_the_facts_as_they_were_but_no_private_one(self, heard, workflows, owner):
        flow = Workflow("w", subject=Expense, facts=["total"], private_facts=["purpose"])
        flow.begin.then(flow.notify("tell", [owner], "Paid ${facts.total} for ${facts.purpose}"))
        engine.start(flow, subject=ExpenseFactory(total=600))
        Expense.objects.update(total=60_000)
        workflows.drain()
        assert [notice.title.replace(",", ".") for notice in heard] == ["Paid 600.00 for …"]

    def test_the_items_of_a_secret_list_are_masked(self, heard, workflows, flow, owner):
        each = flow.begin.then(flow.scope("each", for_each=ForEach("api_keys")))
        each.begin.then(each.notify("tell", [owner], "Use ${item}"))
        engine.start(flow, variables={"api_keys": ["hunter2"]})
        workflows.drain()
        assert [notice.title for notice in heard] == [f"Use {'*' * 20}"]

    def test_with_no_notifier_it_is_mailed_and_translated(
        self, workflows, flow, owner, settings, mailoutbox
    ):
        settings.ORCHESTRA = {"USER_LOCALE": lambda user: ("de", None)}
        flow.begin.then(flow.notify("tell", repr(login("owner")), gettext_lazy("Monday")))
        engine.start(flow)
        workflows.drain()
        assert [mail.subject for mail in mailoutbox] == ["Montag"]

    def test_a_deploy_does_not_reword_what_was_sent(self, heard, workflows, flow, owner):
        flow.begin.then(flow.notify("tell", [owner], "Paid ${sum}"))
        engine.start(flow, variables={"sum": 1})
        again = Workflow("w", replace=True)
        again.begin.then(again.notify("tell", [owner], "Refunded ${other}"))
        workflows.drain()
        assert [notice.title for notice in heard] == ["Paid 1"]

    def test_an_outcome_passes_through_it(self, flow, owner):
        ask = flow.begin.then(flow.wait("ask", outcomes=["yes", "no"]))
        tell = ask.then(flow.notify("tell", [owner], "Answered"))
        tell.on("yes").then(flow.end("yes"))
        tell.on("no").then(flow.end("no"))
        signal(engine.start(flow), "ask", "no")
        assert Instance.objects.get().end_node == "no"

    @pytest.mark.parametrize(("to", "cause"), [("'nobody'", "is no user"), ("null", "a user")])
    def test_a_recipient_who_does_not_exist_is_an_incident(self, flow, to, cause):
        flow.begin.then(flow.notify("tell", to, "Hello"))
        assert cause in incident(engine.start(flow)).message

    def test_its_text_survives_an_export_to_bpmn(self, heard, workflows, flow, owner, tmp_path):
        flow.begin.then(flow.notify("tell", [owner], "Paid ${sum} <in full>"))
        file = tmp_path / "w.bpmn"
        call_command("orchestra_bpmn", "export", "w", stdout=(exported := StringIO()))
        file.write_text(exported.getvalue())
        engine.start(Workflow.from_bpmn(file, replace=True), variables={"sum": 1})
        workflows.drain()
        assert [notice.title for notice in heard] == ["Paid 1 <in full>"]

    def test_it_needs_a_text(self, flow):
        flow.begin.then(flow.notify("tell", "'a'", None))
        with pytest.raises(DefinitionError, match="The text of 'tell' is None"):
            engine.start(flow)


@pytest.mark.parametrize(
    ("given", "error"),
    [
        ({"NOTIFIERS": FIRST}, "ORCHESTRA['NOTIFIERS'] is"),
        ({"NOTIFIERS": ["tests.notifiers.missing"]}, '"missing"'),
        ({"NOTIFIERS": ["tests.notifiers.FIRST"]}, "is not a function"),
        ({"USER_LOCALE": "nowhere.locale"}, "nowhere"),
        ({"OPERATORS": "operators"}, "needs a notifier"),
    ],
)
def test_a_wrong_setting_is_named(settings, given, error):
    settings.ORCHESTRA = given
    [found] = check_settings()
    assert error in found.msg


def test_whoever_is_asked_again_after_an_edit_hears_only_that_and_why(
    heard, workflows, owner, reviewer
):
    claim = claim_of(owner)
    workflows.drain()
    heard.take()
    Expense.objects.update(total=950)
    workflows.advance(minutes=1)
    [notice] = heard
    assert notice.kind == "task_offered"
    assert "→ 950" in notice.body
    assert claim.tasks.count() == 2
