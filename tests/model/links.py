"""A supplier answers by links of any age, while the contract is edited and put on hold."""

from contextlib import ExitStack, suppress
from typing import NamedTuple

from django import forms
from django.db import transaction
from django.test import Client
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule

from orchestra import Workflow, engine
from orchestra.exceptions import Conflict
from orchestra.store import versions
from tests.contracts import edit, start
from tests.helpers import assert_invariants_hold, events, status, token_at
from tests.testapp.models import Contract


class DaysForm(forms.Form):
    days = forms.IntegerField(min_value=1)


class Link(NamedTuple):
    url: str
    amount: int
    round: int


class Links(RuleBasedStateMachine):
    answers_judged = 0

    def __init__(self):
        super().__init__()
        self.undo = ExitStack()
        self.undo.callback(versions.forget)
        self.undo.enter_context(transaction.atomic())
        self.undo.callback(transaction.set_rollback, True)
        self.links = []
        self.expected = []  # The answer of each round.
        self.results = []

    def teardown(self):
        with self.undo:
            assert_invariants_hold()
            Links.answers_judged += len(self.results)

    @initialize()
    def begin(self):
        flow = Workflow("contract", subject=Contract, facts=["amount"], replace=True)
        ask = flow.begin.then(flow.wait("ask", form=DaysForm))
        note = flow.step(lambda ctx: self.results.append(ctx.variables["days"]), id="note")
        ask.then(note).then(ask)
        self.amount = 1
        self.instance = start(amount=1)
        self.make_a_link()

    @rule()
    def make_a_link(self):
        url = engine.link(token_at(self.instance, "ask"))
        self.links.append(Link(url, self.amount, len(self.expected)))

    @rule(amount=st.integers(1, 2))
    def change_the_amount(self, amount):
        self.amount = amount
        edit(self.instance.subject, amount=amount)

    @rule(verb=st.sampled_from([engine.suspend, engine.resume, engine.resume]))
    def suspend_or_resume(self, verb):
        with suppress(Conflict):
            verb(self.instance)

    @rule(age=st.integers(0, 2), days=st.sampled_from([1, 2, 0]))
    def answer(self, age, days):
        link = self.links[-1 - age % len(self.links)]
        is_open = (link.amount, link.round) == (self.amount, len(self.expected))
        if is_open and days and status(self.instance) == "running":
            self.expected.append(days)
        page = Client().post(link.url, {"days": days})
        # Only the answer that counts for the link's round is thanked, however often it is sent.
        counts = self.expected[link.round : link.round + 1] == [days]
        assert (page.status_code == 200) == counts

    @invariant()
    def each_round_has_the_one_answer_that_was_valid(self):
        assert self.results == self.expected
        told = [event.data["answers"][0]["value"] for event in events(self.instance, "signalled")]
        assert told == self.expected
