"""What each repair asks for. A mask is the placeholder that is shown in place of a secret."""

import json
from collections.abc import Iterable
from functools import cached_property, partial
from typing import Any

from django import forms
from django.core.exceptions import PermissionDenied
from django.utils import timezone
from django.utils.html import format_html
from django.utils.text import capfirst
from django.utils.translation import gettext
from django.utils.translation import gettext_lazy as _

from orchestra.admin import result_hints, token_values, users
from orchestra.admin.fields import EditedObjectField, ObjectField, ResultField, reason_field
from orchestra.core.graph.graph import Graph
from orchestra.core.kernel.nodes.message import address
from orchestra.core.kernel.triggers.moving import destinations
from orchestra.core.kernel.vocabulary import CallKind
from orchestra.core.values import codec
from orchestra.core.values.masking import MASK, masked, unmasked
from orchestra.definition.catalogue import catalogue
from orchestra.definition.signatures import RESULT
from orchestra.engine.verbs.repairs import EDIT_VARIABLES, outcomes_past, pin_key
from orchestra.engine.verbs.skipped_calls import needs_a_result, signature_at
from orchestra.exceptions import InvalidInput
from orchestra.formats.forms import numbers
from orchestra.models import Incident, Message, Token, WorkflowVersion
from orchestra.models.fields import digest
from orchestra.reading.narration import calls, changes, deliveries
from orchestra.store import locks, versions
from orchestra.store.database import alias, transact
from orchestra.words import merged_choices

MAX_SHOWN_LENGTH = 100_000
NO_CHOICE = ("", "---------")


def as_json(variables: dict[str, Any]) -> str:
    return json.dumps(codec.for_storage(masked(variables)), indent=2, ensure_ascii=False)


def _restore_masked(edited: dict[str, Any], original: dict[str, Any]) -> Any:
    """Replace each mask in `edited` with the original value in the same place.

    A mask that was moved under another name is refused, since nothing says what it stood for.
    """
    restored = unmasked(edited, original)
    if MASK in repr(restored) and MASK not in repr(original):
        raise InvalidInput(gettext("A masked value cannot be moved. Type it in its new place."))
    return restored


def _graph_of(row: Token) -> Graph | None:
    return versions.load_if_readable(alias(), row._version_id)


def _common(lists: Iterable[Iterable[str]]) -> list[str]:
    """Keep what is in all of the lists, in the order of the first."""
    first, *others = [list(items) for items in lists] or [[]]
    return [item for item in first if all(item in other for other in others)]


def _outcome_choices(rows: Iterable[Any], outcomes: list[str]) -> list[Any]:
    """Return a field's choices of outcomes, each with all its labels at the rows' nodes."""
    pairs = (pair for row in rows for pair in row.instance._node(row.node).choices(outcomes))
    return [NO_CHOICE, *merged_choices(pairs)]


class RepairForm(forms.Form):
    in_bulk = True
    warning = ""  # If cleaning sets this, the page shows it, and the user must confirm again.
    reason = reason_field()

    def __init__(self, data: Any, rows: list[Any], request: Any) -> None:
        """Build the form for the `rows` to be repaired, or of very many, the first few hundred.

        `self.row` is the only row, or None if there are several.
        """
        super().__init__(data, label_suffix="")
        self.request = request
        self.rows = rows
        self.row = rows[0] if len(rows) == 1 else None
        self.tailor()
        # This moves the reason to the end of the form.
        self.fields["reason"] = self.fields.pop("reason")

    def tailor(self) -> None:
        """Adapt the fields to `self.rows`. Subclasses override this."""

    def before_acting(self) -> None:
        """Do nothing. An override stores what the verb will need, just before the repair runs."""

    def shortfall(self) -> str:
        """Once the verb has succeeded, say why its aim is still not met, or return ""."""
        return ""

    def arguments(self) -> dict[str, Any]:
        """Give the verb's arguments, as values that can be stored."""
        return {name: value for name, value in self.cleaned_data.items() if name != "reason"}


class VariablesForm(RepairForm):
    variables = EditedObjectField(
        label=_("Variables"), help_text=_("JSON. Those that you name are set."), required=False
    )
    remove = forms.CharField(
        label=_("Variables to remove"), help_text=_("Names, with commas between."), required=False
    )
    # What the operator was shown, so that a value that a step has changed since is not put back.
    shown = EditedObjectField(required=False, widget=forms.HiddenInput)

    def tailor(self) -> None:
        """For one row whose variables the user may view, prefill the field with their JSON."""
        user = self.request.user
        if not user.has_perm(f"orchestra.{EDIT_VARIABLES}"):
            self._leave_out_the_variables()
            return
        text = self._current_as_json()
        if self.row and user.has_perm("orchestra.view_instance") and len(text) < MAX_SHOWN_LENGTH:
            self.initial = {"variables": text, "shown": text}
            # A variable is now removed by deleting it from the JSON.
            self.fields["remove"].widget = forms.HiddenInput()
            self.fields["variables"].help_text = _(
                "JSON. Those that you change or add are set, and those that you delete are removed."
            )
            if self._token:
                self.fields["variables"].help_text = _(
                    "JSON, as this branch reads them. Those that you change or add are set, and"
                    " those that you delete are removed, for every branch that shares them."
                )

    def _leave_out_the_variables(self) -> None:
        """Remove the variable fields. Refuse a post that has them, rather than ignore them."""
        for name in ("variables", "remove", "shown"):
            del self.fields[name]
            if self.data.get(name, "").strip() not in ("", "{}"):
                raise PermissionDenied(f"That needs the permission orchestra.{EDIT_VARIABLES}.")

    @property
    def _token(self) -> Token | None:
        """The token of the one incident being repaired. None for an instance or several rows."""
        return self.row.token if isinstance(self.row, Incident) else None

    @cached_property
    def _current(self) -> Any:
        """The variables as they are now: those that an incident's token reads, or an instance's."""
        if self._token:
            return token_values.read_by(self._token)
        return self.row.variables if self.row else {}

    def _current_as_json(self) -> str:
        """Return the current variables as JSON for the text area, with their secrets masked."""
        token = self._token
        return as_json(token_values.masked_for(token, self._current) if token else self._current)

    def clean(self) -> dict[str, Any]:
        """Compare the edited JSON with what was shown, to find the variables to set and remove.

        An edit is refused if it touches a variable that has changed since the page was opened.
        """
        data = self.cleaned_data
        # `tailor` has removed the fields for a user who may not edit variables.
        if "variables" not in self.fields:
            return {**data, "variables": {}, "remove": []}
        shown = data.pop("shown", {})
        # The field is invalid, and has its own error already.
        if "variables" not in data:
            return data
        # An emptied field may be a slip, and would remove every variable.
        if shown and not self.data.get("variables", "").strip():
            raise forms.ValidationError({"variables": gettext("To remove them all, write {}.")})
        edited = data["variables"]
        # Values are compared by `repr`, since `==` cannot tell 1 from True or from 1.0.
        changed = {k: v for k, v in edited.items() if k not in shown or repr(v) != repr(shown[k])}
        named = [name.strip() for name in data.get("remove", "").split(",") if name.strip()]
        data["remove"] = [*named, *(name for name in shown if name not in edited)]
        if shown and not self.request.user.has_perm("orchestra.view_instance"):
            raise PermissionDenied  # This user was shown no values, and could test guesses.
        if self._token and (own := self._token.locals.keys() & data["remove"]):
            message = gettext("“%s” belongs to this branch. It can be changed, but not removed.")
            raise forms.ValidationError({"variables": message % min(own)})
        now = codec.read_object(self._current_as_json()) if shown else {}
        touched = shown.keys() & {*changed, *data["remove"]}
        # A variable that already has the edited value, as after a repeated post, is not stale.
        if stale := [
            k for k in touched if repr(now.get(k)) not in (repr(shown[k]), repr(edited.get(k)))
        ]:
            message = gettext("“%s” has changed since you opened this page. Open it again.")
            raise forms.ValidationError({"variables": message % min(stale)})
        try:
            return {**data, "variables": _restore_masked(changed, self._current)}
        except InvalidInput as error:
            raise forms.ValidationError({"variables": str(error)}) from None


class RetryForm(VariablesForm):
    def tailor(self) -> None:
        """For an incident in a function, ask from which call to go on."""
        super().tailor()
        if self.row and calls.function_stopped_by(self.row):
            self.fields["from_call"] = numbers.IntegerField(
                label=_("From call"),
                help_text=_(
                    "That call and all later ones are set aside, and are made anew with new"
                    " idempotency keys. What they have done is not undone. Leave this empty to"
                    " repeat only what failed."
                ),
                min_value=1,
                required=False,
                initial=self.request.GET.get("from_call"),
            )
            self.order_fields(["from_call"])
            if field := self.fields.get("variables"):
                note = _("The function keeps the parameters that it began with.")
                field.help_text = f"{field.help_text} {note}"


class SkipForm(VariablesForm):
    """Also asks for an outcome, since a skipped task gives none and its flows may need one."""

    def tailor(self) -> None:
        """Add a choice of the outcomes, if any, with which all the incidents can be skipped."""
        super().tailor()
        tokens = Token.objects.using(alias()).in_bulk([row.token_id for row in self.rows])
        outcomes_by_row = [outcomes_past(_graph_of(token), token) for token in tokens.values()]
        if names := _common(outcomes_by_row):
            self.fields["outcome"] = forms.ChoiceField(
                label=_("Outcome"),
                help_text=_("It goes on as if this had been the answer."),
                choices=_outcome_choices(self.rows, names),
                required=False,
            )
            self.order_fields(["outcome"])
        steps = [t for t in tokens.values() if t._notes.call_kind == CallKind.RUN]
        if steps and len(steps) == len(tokens) and "variables" in self.fields:
            self.fields["result"] = ResultField(required=any(map(needs_a_result, steps)))
            self.order_fields(["result"])
            if self.row:
                self._explain_the_result(steps[0])

    def _explain_the_result(self, call: Token) -> None:
        """Add what the result must fit, and the call's arguments for one who may view them."""
        field = self.fields["result"]
        signature = signature_at(call)
        notes = [(_("It must fit"), signature and result_hints.outline(signature.result_hint))]
        if self.request.user.has_perm("orchestra.view_instance"):
            [shown] = calls.describe(call.instance, [call])
            notes.append((_("The step was called with"), shown.arguments))
        for words, code in notes:
            if code:
                field.help_text = format_html(
                    "{} {} <code>{}</code>.", field.help_text, words, code
                )

    def clean_result(self) -> dict[str, Any]:
        """Refuse a result that does not fit while the form can still be corrected."""
        given: dict[str, Any] = self.cleaned_data["result"]
        if given and self._token and (signature := signature_at(self._token)):
            try:
                signature.restore(RESULT, given["result"])
            except InvalidInput as error:
                raise forms.ValidationError(str(error)) from None
        return given

    def arguments(self) -> dict[str, Any]:
        """Give a result only if one was typed."""
        arguments = super().arguments()
        result = arguments.pop("result", {})
        return {**arguments, **result}

    def clean(self) -> dict[str, Any]:
        """Move the chosen outcome into the variables. Require one if outcomes were offered."""
        data = super().clean()
        if "outcome" in data and "variables" in data:
            if outcome := data.pop("outcome"):
                data["variables"]["outcome"] = outcome
            elif "outcome" not in data["variables"]:
                self.add_error("outcome", gettext("Choose the way on."))
        return data


class PayloadForm(RepairForm):
    variables = ObjectField(label=_("Variables"), help_text=_("JSON."), required=False)


class SignalForm(PayloadForm):
    outcome = forms.CharField(label=_("Outcome"), required=False, empty_value=None)
    field_order = ["outcome"]

    def tailor(self) -> None:
        """Replace the text field with a choice of the outcomes that all the tokens accept."""
        if names := _common(row._notes.outcomes for row in self.rows):
            choices = _outcome_choices(self.rows, names)
            self.fields["outcome"] = forms.ChoiceField(label=_("Outcome"), choices=choices)


class MoveForm(RepairForm):
    to = forms.CharField(label=_("To the node"))

    def tailor(self) -> None:
        """Replace the text field with a choice of the nodes to which all the tokens can move."""
        places = [(_graph_of(row), row.node) for row in self.rows]
        if ids := _common(destinations(graph, node) if graph else () for graph, node in places):
            name = self.rows[0].instance._node_name
            choices = [NO_CHOICE, *((id, capfirst(name(id))) for id in ids)]
            self.fields["to"] = forms.ChoiceField(label=_("To the node"), choices=choices)


class RescheduleForm(RepairForm):
    at = forms.DateTimeField(
        label=_("New time"),
        widget=forms.DateTimeInput({"type": "datetime-local"}, format="%Y-%m-%dT%H:%M"),
    )
    warned_of = forms.CharField(required=False, widget=forms.HiddenInput)

    def tailor(self) -> None:
        zone = timezone.get_current_timezone_name()
        self.fields["at"].help_text = gettext("In the zone %s.") % zone
        self.initial = {"at": self.row.due_at} if self.row else {}

    def clean(self) -> dict[str, Any]:
        """Warn once of a time that has passed."""
        data = self.cleaned_data
        warned_of = data.pop("warned_of", "")
        if (at := data.get("at")) and at <= timezone.now() and warned_of != at.isoformat():
            self.warning = gettext(
                "That time has passed, so whatever is due then happens at once, and cannot be"
                " taken back. Confirm again if you mean that."
            )
            self.data = {**self.request.POST.dict(), "warned_of": at.isoformat()}
        return data


class ReassignForm(RepairForm):
    user = forms.CharField(
        label=_("To the user"), help_text=_("A full name, a login or an e-mail address.")
    )

    def tailor(self) -> None:
        self.fields["user"].widget = users.UserInput(self.request)

    def clean_user(self) -> str:
        return str(users.find(self.request, self.cleaned_data["user"]).pk)


class CorrectionForm(RepairForm):
    in_bulk = False
    name = forms.CharField(label=_("Name"), max_length=200)
    key = forms.CharField(label=_("Key"), max_length=255, required=False)
    variables = EditedObjectField(label=_("Variables"), help_text=_("JSON."), required=False)

    def tailor(self) -> None:
        if row := self.row:
            self.initial = {
                "name": row.name,
                "key": row._shown_key,
                "variables": as_json(row.variables),
            }

    def clean_key(self) -> Any:
        """Return the message's real key if the field still holds the mask."""
        key = self.cleaned_data["key"]
        if not (self.row and key == MASK):
            return key
        # Under a name whose key is not masked, the new message would reveal the secret key.
        if not catalogue.message_has_secret_key(self.cleaned_data.get("name", "")):
            raise forms.ValidationError(gettext("Under that name the key is not masked. Type it."))
        return self.row.key

    def clean_variables(self) -> Any:
        """Replace each mask that the operator left in place with the message's real value."""
        original = self.row.variables if self.row else {}
        try:
            return _restore_masked(self.cleaned_data["variables"], original)
        except InvalidInput as error:
            raise forms.ValidationError(str(error)) from None

    def shortfall(self) -> str:
        """Say what keeps the corrected message from being delivered, if anything does."""
        if self.row is None:
            return ""
        where = address(self.row.tenant, self.cleaned_data["name"], self.cleaned_data["key"])
        sent = Message.objects.using(alias()).filter(address=where).order_by("-pk").first()
        if sent and (obstacle := deliveries.obstacle(sent)):
            return gettext("The new message was sent, but not delivered. %s") % obstacle
        return ""


class MigrateForm(RepairForm):
    to = numbers.IntegerField(
        label=_("To version"),
        help_text=_("A version's number. Leave it empty for the current version."),
        min_value=1,
        max_value=10**9,
        required=False,
    )
    mapping = ObjectField(
        label=_("Renamed nodes"), help_text=_('JSON, such as {"old id": "new id"}.'), required=False
    )
    previewed = forms.CharField(required=False, widget=forms.HiddenInput)

    def tailor(self) -> None:
        """Note today's versions, so that a deploy between preview and confirmation is detected."""
        owners = {pin_key(r.workflow, r.tenant): (r.workflow, r.tenant) for r in self.rows}
        current = {key: catalogue.current(*owners[key]) for key in sorted(owners)}
        self._current = {key: one for key, one in current.items() if one and not one.problems}
        self.initial = {"previewed": self._digests(None, {})}

    def _digests(self, to: int | None, mapping: dict[str, Any]) -> str:
        """Return a digest of what the operator has asked for, and one of the code to migrate to."""
        code = "" if to else digest(*(one.graph.version for one in self._current.values()))
        return f"{digest(repr(to), repr(sorted(mapping.items())))}:{code}"

    def clean(self) -> dict[str, Any]:
        """Show the preview again if the form or the code has changed since the last preview."""
        data = self.cleaned_data
        if data.get("to") and self._are_numbered_apart():
            text = gettext("These are on several tenants’ designs, whose numbers differ.")
            self.add_error("to", text)
        # A form with errors gets no preview.
        now = "" if self.errors else self._digests(data["to"], data["mapping"])
        previewed = self.data.get("previewed", now)
        if now and previewed != now and "confirmed" in self.data:
            if previewed.partition(":")[0] == now.partition(":")[0]:
                self.warning = gettext("The current version has changed. Check the new preview.")
            else:
                self.warning = gettext("You have changed the form. Check the new preview.")
        self.data = {**self.request.POST.dict(), "previewed": now or "none"}
        return data

    def _are_numbered_apart(self) -> bool:
        """Say whether the instances are on designs of more than one owner."""
        used = {row.version_id for row in self.rows}
        stored = WorkflowVersion.objects.using(alias()).filter(pk__in=used)
        return len(set(stored.values_list("tenant", flat=True))) > 1

    def before_acting(self) -> None:
        """Store the deployed versions, unless the operator chose a version by number.

        A version on which nothing has started may have no row yet.
        """
        for definition in () if self.cleaned_data["to"] else self._current.values():
            transact(alias(), partial(_store, definition.graph))

    def arguments(self) -> dict[str, Any]:
        # The first preview is made from an unbound form, which has no `cleaned_data`.
        given = getattr(self, "cleaned_data", {})
        # The batch may outlast a deploy. `pinned` keeps its target at the versions previewed.
        pinned = {key: definition.graph.version for key, definition in self._current.items()}
        return {"to": given.get("to"), "mapping": given.get("mapping", {}), "pinned": pinned}

    def comparisons(self) -> list[tuple[WorkflowVersion, list[changes.Change]]]:
        """List up to three versions that the instances are on, each with what migrating changes."""
        stored = WorkflowVersion.objects.using(alias())
        number = self.arguments()["to"]
        pairs = []
        tenants = {row.version_id: row.tenant for row in self.rows}
        for old in stored.filter(pk__in=tenants).order_by("-number")[:3]:
            alike = stored.filter(name=old.name, tenant=old.tenant)
            if number and (new := alike.filter(number=number).first()):
                pairs.append((old, changes.between(changes.stored(old), changes.stored(new))))
            elif not number and (current := self._current.get(pin_key(old.name, tenants[old.pk]))):
                today = changes.in_the_code(current)
                pairs.append((old, changes.between(changes.stored(old), today)))
        return [(old, differences) for old, differences in pairs if differences]


def _store(graph: Graph) -> None:
    locks.begin(alias())
    versions.store(alias(), graph)
