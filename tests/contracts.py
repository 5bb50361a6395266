"""A contract that people approve, for the tests of facts."""

from django import forms

from orchestra import Workflow, engine
from tests.testapp.models import Contract


class ContractForm(forms.ModelForm):
    class Meta:
        model = Contract
        fields = ["amount", "terms", "is_urgent", "kind", "signed_at", "supplier", "tags", "pdf"]


def edit(contract, **values):
    """Change a contract as a data migration would, with no signal."""
    Contract.objects.filter(pk=contract.pk).update(**values)


def approval_of(approvers, *, approval=None, **options):
    """Define a workflow that asks, and then pays the amount that was approved."""
    flow = Workflow("contract", subject=Contract, replace=True, **options)
    ask = flow.begin.then(flow.approval("ask", approvers, **approval or {}))
    ask.on("approve").then(flow.step(lambda ctx: {"paid": ctx.seen["amount"]}, id="pay"))
    ask.on("reject").then(flow.end("rejected"))
    return flow


def start(by=None, **values):
    return engine.start("contract", subject=Contract.objects.create(**values), by=by)
