"""People approve a contract from pages of any age, while others edit it.

The oracle notes what each page showed from the contract's own row, and trusts nothing that the
engine stores about it.
"""

from contextlib import ExitStack, suppress
from typing import NamedTuple

from django import forms
from django.core.exceptions import PermissionDenied
from django.db import transaction
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule

from orchestra import Workflow, engine
from orchestra.exceptions import Changed, Conflict
from orchestra.models import Task
from orchestra.store import versions
from orchestra.testing import Driver
from tests.factories import people
from tests.helpers import assert_invariants_hold, fresh
from tests.testapp.models import Contract

picks = st.integers(0, 11)
edits = st.sampled_from(
    [{"amount": 1}, {"amount": 2}, {"amount": 3}, {"terms": "a"}, {"terms": "b"}]
)
TermsForm = forms.modelform_factory(Contract, fields=["amount", "terms"])


class Page(NamedTuple):
    task: Task
    revision: str
    facts: dict


class Approvals(RuleBasedStateMachine):
    payments_judged = 0

    def __init__(self):
        super().__init__()
        self.undo = ExitStack()
        self.undo.callback(versions.forget)
        self.undo.enter_context(transaction.atomic())
        self.undo.callback(transaction.set_rollback, True)
        self.workflows = self.undo.enter_context(Driver())
        self.asker, self.expert, *self.board = people("asker expert one two three")
        self.pages = []
        self.latest_yes = {}  # The facts to which each user last said yes, by the user's key.
        self.payments = []

    def teardown(self):
        with self.undo:
            self.workflows.drain()
            assert_invariants_hold()
            if fresh(self.instance).status == "suspended":
                engine.resume(self.instance)
            for _ in range(10):
                self.open_a_page(0)
                self.answer(-1, None)
            self.workflows.drain()
            assert len(self.payments) == 1
            self.every_yes_that_counted_was_given_to_what_was_paid()
            Approvals.payments_judged += 1

    @initialize(parallel=st.booleans(), watches=st.booleans(), in_a_child=st.booleans())
    def begin(self, parallel, watches, in_a_child):
        flow = Workflow("contract", subject=Contract, facts=["amount", "terms"], replace=True)
        review = flow.begin.then(flow.scope("review"))
        asking = Workflow("asking", replace=True) if in_a_child else review
        options = {"parallel": parallel, "form": TermsForm, "add_approvers": True, "into": "votes"}
        ask = asking.approval("ask", lambda ctx: self.board[: int(ctx.subject.amount)], **options)
        asking.begin.then(ask)
        if in_a_child:
            review.begin.then(review.call("call", asking, outputs="all"))
        if watches:
            review.on_change().then(review)
        review.then(flow.step(self.pay, background=True))
        self.contract = Contract.objects.create(amount=3)
        self.instance = engine.start(flow, subject=self.contract, by=self.asker)

    def pay(self, ctx):
        self.payments.append((dict(ctx.seen), [vote["by"] for vote in ctx.variables["votes"]]))

    def facts(self):
        return Contract.objects.values("amount", "terms").get()

    @rule(pick=picks)
    def open_a_page(self, pick):
        if tasks := list(Task.objects.open().order_by("pk")):
            task = tasks[pick % len(tasks)]
            self.pages.append(Page(task, task.revision, self.facts()))

    @rule(pick=picks, own_edit=st.none() | edits)
    def answer(self, pick, own_edit):
        if not self.pages:
            return
        task, revision, shown = self.pages.pop(pick % len(self.pages))
        is_stale = shown != self.facts()
        try:
            engine.complete(task.pk, "approve", data=own_edit, revision=revision, by=task.assignee)
        except Changed:
            assert is_stale
        except Conflict:
            assert fresh(task).status != "claimed" or fresh(self.instance).status == "suspended"
        else:
            assert not is_stale
            self.latest_yes[task.assignee_id] = shown | (own_edit or {})

    @rule(pick=picks, own_edit=st.none() | edits)
    def answer_at_once(self, pick, own_edit):
        self.open_a_page(pick)
        self.answer(-1, own_edit)

    @rule(values=edits, is_saved=st.booleans())
    def edit(self, values, is_saved):
        Contract.objects.update(**values)
        if is_saved:
            fresh(self.contract).save()

    @rule(pick=picks)
    def add_an_approver(self, pick):
        if tasks := list(Task.objects.open().order_by("pk")):
            task = tasks[pick % len(tasks)]
            with suppress(Conflict, PermissionDenied):
                engine.add_approver(task, self.expert, by=task.assignee)

    @rule(verb=st.sampled_from([engine.suspend, engine.resume, engine.resume]))
    def suspend_or_resume(self, verb):
        with suppress(Conflict):
            verb(self.instance)

    @rule()
    def let_the_worker_run(self):
        self.workflows.drain()

    @invariant()
    def every_yes_that_counted_was_given_to_what_was_paid(self):
        for paid, voters in self.payments:
            assert len(set(voters)) == len(voters)
            assert {user.pk for user in self.board[: int(paid["amount"])]} <= set(voters)
            assert [self.latest_yes[voter] for voter in voters] == [paid] * len(voters)
