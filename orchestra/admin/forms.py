"""What each repair asks for. Cleaned data become the verb's arguments."""

import json
from typing import Any

from django import forms
from django.contrib.auth import get_user_model
from django.utils.translation import gettext
from django.utils.translation import gettext_lazy as _

from orchestra import tenancy
from orchestra.definition.registry import node_label
from orchestra.engine.arguments import MAX_REASON
from orchestra.exceptions import InvalidInput
from orchestra.kernel.host import Fault
from orchestra.kernel.triggers.moving import destinations
from orchestra.models.eligibility import active_users
from orchestra.store import versions
from orchestra.store.database import alias
from orchestra.values import codec
from orchestra.values.masking import masked, unmasked

LONGEST_SHOWN = 100_000


class ObjectField(forms.CharField):
    widget = forms.Textarea({"rows": 8, "class": "orchestra-json", "spellcheck": "false"})

    def clean(self, value: Any) -> Any:
        try:
            return codec.read_object(super().clean(value) or "{}")
        except InvalidInput as error:
            raise forms.ValidationError(str(error)) from None


class RepairForm(forms.Form):
    reason = forms.CharField(
        label=_("Reason"),
        help_text=_("It is kept in the history."),
        max_length=MAX_REASON,
        required=False,
        widget=forms.Textarea({"rows": 2}),
    )

    def __init__(self, data: Any, row: Any, request: Any) -> None:
        super().__init__(data)
        self.request = request
        self.row = row  # None in bulk.
        self.fields["reason"] = self.fields.pop("reason")
        if row is not None:
            self.tailor(row)

    def tailor(self, row: Any) -> None:
        pass


class VariablesForm(RepairForm):
    variables = ObjectField(
        label=_("Variables"),
        help_text=_("JSON. Only those that you change or add are set."),
        required=False,
    )
    # What the operator was shown, so that a value that a step has changed since is not put back.
    shown = ObjectField(required=False, widget=forms.HiddenInput)

    def tailor(self, row: Any) -> None:
        text = json.dumps(codec.encode(masked(self._current())), indent=2, ensure_ascii=False)
        self.initial = dict.fromkeys(
            ["variables", "shown"], text if len(text) < LONGEST_SHOWN else "{}"
        )

    def _current(self) -> Any:
        return getattr(self.row, "instance", self.row).variables if self.row else {}

    def clean(self) -> dict[str, Any]:
        data = self.cleaned_data
        shown = data.pop("shown", {})
        edited = data.get("variables", {})
        changed = {k: v for k, v in edited.items() if k not in shown or repr(v) != repr(shown[k])}
        try:
            return {**data, "variables": unmasked(changed, self._current())}
        except InvalidInput as error:
            raise forms.ValidationError({"variables": str(error)}) from None


class SignalForm(RepairForm):
    outcome = forms.CharField(label=_("Outcome"), required=False, empty_value=None)
    variables = ObjectField(label=_("Variables"), help_text=_("JSON."), required=False)

    def tailor(self, row: Any) -> None:
        if outcomes := row._notes.outcomes:
            choices = [(outcome, outcome) for outcome in outcomes]
            self.fields["outcome"] = forms.ChoiceField(label=_("Outcome"), choices=choices)


class MoveForm(RepairForm):
    to = forms.CharField(label=_("To the node"))

    def tailor(self, row: Any) -> None:
        try:
            graph = versions.load(alias(), row.instance.version_id)
            choices = [(id, node_label(graph.name, id)) for id in destinations(graph, row.node)]
        except (Fault, KeyError):
            return
        self.fields["to"] = forms.ChoiceField(label=_("To the node"), choices=choices)


class ReassignForm(RepairForm):
    user = forms.CharField(label=_("To the user"), help_text=_("The name that they log in with."))

    def clean_user(self) -> Any:
        name = {get_user_model().USERNAME_FIELD: self.cleaned_data["user"]}
        user = active_users().filter(**name).first()
        if user is None or not tenancy.shares_tenant(self.request, user):
            raise forms.ValidationError(gettext("No active user has that name."))
        return user


class MigrateForm(RepairForm):
    to = forms.IntegerField(
        label=_("To version"),
        help_text=_("Leave it empty for the current one."),
        min_value=1,
        required=False,
    )
    mapping = ObjectField(
        label=_("Renamed nodes"), help_text=_('JSON, such as {"old id": "new id"}.'), required=False
    )
