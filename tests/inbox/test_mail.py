"""Mail, through a real SMTP server on loopback."""

import re
import socket
from unittest import mock

import pytest
from django.utils import timezone

from orchestra import engine
from orchestra.models.notice import PendingNotice
from orchestra.reading import mail as mail_notifier
from orchestra.store import notices
from orchestra.workers.notices import couriers
from orchestra.workers.worker import Worker
from tests.database import ALIAS
from tests.factories import User, people
from tests.helpers import DAY, HOUR, decide
from tests.inbox.visiting import as_user, claim_of, words
from tests.notifiers import SECOND, send_mail_to
from tests.races.tools import Racer
from tests.waiting import wait_until

pytestmark = pytest.mark.django_db(transaction=True)


def text(mail):
    return mail.get_content().replace("\r\n", "\n")


def follow(user, mail):
    [link] = re.findall(r"http://testserver\S+", text(mail))
    return words(as_user(user).get(link))


def test_a_request_is_followed_by_mail_whose_links_work(mailbox, owner, reviewer):
    [cover] = people("cover")
    engine.delegate(reviewer, cover, by=reviewer)
    assert mailbox.take().keys() == {"cover"}
    instance = claim_of(owner, "Hôtel\nBcc: x@example.com")
    mails = mailbox.take()
    assert mails.keys() == {"reviewer", "cover"}
    assert "Hôtel Bcc: x@example.com (€900.00)\nFrom: The Owner\nDue: " in text(mails["reviewer"])
    assert "Approve" in follow(cover, mails["cover"])

    engine.comment(instance.tasks.get(), "Which hotel?", by=reviewer)
    mails = mailbox.take()
    assert mails.keys() == {"owner", "cover"}
    assert mails["owner"]["Subject"].strip() == "Comment on Hôtel Bcc: x@example.com (€900.00)"
    assert "The Reviewer wrote:\n\nWhich hotel?" in text(mails["owner"])
    assert "Which hotel?" in follow(owner, mails["owner"])

    decide(reviewer, "send_back", comment="Not the minibar")
    [mail] = mailbox.take().values()
    assert "The Reviewer sent it back:\nComment: Not the minibar" in text(mail)
    assert "Correct the claim" in follow(owner, mail)


def test_an_address_that_is_refused_holds_up_no_other(mailbox, owner, reviewer, colleague, caplog):
    User.objects.filter(pk=reviewer.pk).update(email="refused@example.com")
    claim_of(owner)
    assert mailbox.take().keys() == {"colleague"}
    assert "No such user" in caplog.text


def test_an_answer_that_is_not_shared_is_not_mailed(mailbox, flow, owner, reviewer):
    flow.begin.then(flow.task("a", users=[reviewer])).then(flow.task("b", users=[owner]))
    engine.start(flow, by=owner)
    decide(reviewer, opinion="Between us")
    assert "Between us" not in text(mailbox.take()["owner"])


def test_a_refusal_does_not_repeat_a_reminder_to_the_others(mailbox, flow, owner, time_machine):
    approvers = people("first refused last")
    engine.delegate(approvers[0], approvers[1], by=approvers[0])
    flow.begin.then(flow.approval("ok", approvers[::2], parallel=True, due=3 * DAY, remind=DAY))
    instance = engine.start(flow, by=owner)
    assert mailbox.take().keys() == {"first", "last"}
    time_machine.move_to(timezone.now() + DAY + HOUR)
    for _ in range(4):
        Worker().drain()
        time_machine.shift(HOUR)
    assert mailbox.take().keys() == {"first", "last"}
    assert not instance.incidents.exists()


def test_no_mail_is_lost_while_the_server_is_away_refuses_or_hangs(
    mailbox, owner, reviewer, colleague, settings, workflows
):
    with socket.socket() as closed:  # It is bound and does not listen, so it refuses connections.
        closed.bind(("127.0.0.1", 0))
        send_mail_to(settings, closed.getsockname()[1])
        claim_of(owner)
    assert "ConnectionRefusedError" in PendingNotice.objects.get().error
    send_mail_to(settings, mailbox.port)
    mailbox.mood = "busy"
    workflows.advance(seconds=10)
    assert "Try again later" in PendingNotice.objects.get().error
    mailbox.mood = "hanging"
    with mock.patch.object(mail_notifier, "TIMEOUT", 0.1):
        workflows.advance(seconds=20)
    assert "timed out" in PendingNotice.objects.get().error
    assert mailbox == []
    mailbox.mood = "well"
    workflows.advance(hours=1)
    assert mailbox.take().keys() == {"reviewer", "colleague"}
    assert not PendingNotice.objects.exists()


def test_a_refused_mail_is_tried_daily_until_its_address_is_mended(mailbox, flow, workflows):
    [user] = people("refused")
    flow.begin.then(flow.notify("tell", [user], "Hello"))
    engine.start(flow)
    workflows.advance(days=1, hours=23)
    assert PendingNotice.objects.failing().get().attempts == 2
    User.objects.update(email="mended@example.com")
    workflows.advance(hours=1)
    assert mailbox.take().keys() == {"mended"}


def test_a_hanging_server_holds_up_no_page_timeout_or_other_notifier_while_a_worker_runs(
    also_heard, heard, mailbox, flow, reviewer, settings
):
    settings.ORCHESTRA = {"EMAIL": True, "NOTIFIERS": [SECOND], "POLL": 0.05}
    task = flow.begin.then(flow.task("check", users=[reviewer]))
    task.after("PT0S", interrupt=False).then(flow.notify("tell", [reviewer], "Hello"))
    mailbox.mood = "hanging"
    worker = Worker()
    running = Racer(worker.run)
    try:
        wait_until(lambda: notices.was_worker_seen(ALIAS))
        # This thread stands for a web process, which knows of the worker only by the database.
        with mock.patch.object(couriers, "is_on_duty", return_value=False):
            engine.start(flow)
            wait_until(lambda: mailbox.hangs)
            engine.start(flow)
        wait_until(lambda: len(also_heard) == 4)
        assert mailbox.hangs == 1
        mailbox.mood = "well"
        wait_until(lambda: len(mailbox) == 3)
    finally:
        worker.stopping.set()
        running.outcome()
    assert "Closing" in PendingNotice.objects.get().error
