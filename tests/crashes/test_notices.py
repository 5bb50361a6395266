import signal

import pytest
from django.core.management import call_command

from orchestra.models import Task
from tests.factories import ExpenseFactory, people

KILLED_AFTER_ITS_COMMIT = """
import os, signal, django
django.setup()
from django.db import transaction
from orchestra import engine
from project.expenses.models import Expense

expense = Expense.objects.get()
with transaction.atomic():
    transaction.on_commit(lambda: os.kill(os.getpid(), signal.SIGKILL))
    engine.start("expense", subject=expense, by=expense.owner)
"""


@pytest.mark.slow
def test_a_process_that_is_killed_after_its_commit_loses_no_mail(spawn, mailbox):
    people("reviewer", groups=["managers"])
    ExpenseFactory(total=900)
    process = spawn("-c", KILLED_AFTER_ITS_COMMIT, settings={"EMAIL": True})
    assert process.popen.wait(30) == -signal.SIGKILL
    assert mailbox == []
    call_command("orchestra_sweep")
    assert str(Task.objects.get().pk) in mailbox.take()["reviewer"].get_content()
