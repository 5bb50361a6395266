"""The Django form. Its fields are those that are shown, given the variables and the answers.

A `Placed` is a component of the form at one position, such as a row of a list, with its starting
value and its answer. `_tree` holds them all, including the hidden ones.
"""

import json
from collections.abc import Callable, Collection, Iterator, Mapping
from copy import deepcopy
from functools import cached_property
from typing import Any, ClassVar

from django import forms
from django.core.exceptions import ValidationError
from django.core.validators import MinValueValidator
from django.utils.datastructures import MultiValueDict
from django.utils.html import escape
from django.utils.translation import gettext as _

from orchestra.formats.forms import numbers, page
from orchestra.formats.forms.components import Component, Computed, Input, Keyed, Kind, Repeated
from orchestra.formats.forms.conversions import MISSING, as_text, set_at, value_at
from orchestra.formats.forms.fields import Converter
from orchestra.formats.forms.limits import Budget, Unworkable
from orchestra.formats.forms.people import PersonField, Roster, search_in
from orchestra.formats.forms.settling import Placed, everything_in, settle
from orchestra.formats.forms.submissions import Submission, html_name
from orchestra.formats.forms.validators import validators_of

_BLANK: tuple[Any, ...] = (None, "", [])


class AnalystsForm(forms.Form):
    """The base class for a form that was read from a file.

    Its fields start from `variables`. `initial` is a saved draft, which overrides those values.
    """

    components: ClassVar[tuple[Component, ...]] = ()
    problems: ClassVar[tuple[str, ...]] = ()
    can_change: ClassVar[bool] = False  # What it shows may depend on its answers.
    secret_names: Collection[str] = ()  # Variables to mask, such as an item of a secret list.

    # These are for a form that was built in the designer.
    is_designed: ClassVar[bool] = False
    roster_of: ClassVar[Callable[[str], Roster]]  # Given a tenant.
    summary: ClassVar[Callable[[Mapping[str, Any]], str]]  # Of a request, given its variables.
    tenant: str | None = None  # Whose users a field for a person offers.

    template_name = template_name_div = template_name_p = "orchestra/form_file/form.html"

    class Media:
        js = ["orchestra/form_file.js"]

    def __init__(
        self,
        data: Mapping[str, Any] | None = None,
        files: Any = None,
        *,
        variables: Mapping[str, Any] | None = None,
        initial: Mapping[str, Any] | None = None,
        **options: Any,
    ) -> None:
        super().__init__(data, files, **options)
        self.variables = variables or {}
        self.fault = " ".join(self.problems)  # Why it can be neither shown nor sent.
        self._submission = Submission(
            self.data if self.is_bound else initial or {}, self.files, initial, self.secret_names
        )
        self._posted = self.data
        self.stored_names: set[str] = set()  # Of the fields that start from a variable.
        # From here on, these hold only the answers that count, as a browser would send them.
        self.data, self.files = {}, MultiValueDict()
        self._budget = Budget()
        try:
            self._tree = settle(self.components, self.variables, self._submission, self._budget)
            self._add_fields(self._tree, row="")
        except Unworkable as error:
            # The form is still made, with no fields, so that the fault can be shown. `clean`
            # refuses every post.
            self._tree, self.fields, self.fault = [], {}, str(error)

    def add_prefix(self, field_name: str) -> str:
        """Return a field's name in HTML. Django calls this, and no form prefix is applied."""
        return html_name(field_name)

    def is_secret(self, field_name: str) -> bool:
        """Say whether a field's value must be masked, going by the name of its variable."""
        return self._submission.is_secret(field_name)

    def is_multipart(self) -> bool:
        return True  # A field for files may appear once the page is open.

    @property
    def wants_an_update(self) -> bool:
        """Whether the form was posted only to be shown again, with the fields that now apply."""
        return self._submission.update is not None

    def full_clean(self) -> None:
        """Validate the form, with a fresh budget of time and memory for its expressions."""
        self._budget.restart()
        super().full_clean()

    def clean(self) -> dict[str, Any]:
        """Add the errors that no field raises, and refuse a post that has changed the form.

        A post does so if it asks for an update, or if its answers reveal fields that the page
        lacked.
        """
        if self.fault:
            raise ValidationError(_("This form cannot be filled in. %s") % self.fault, code="fault")
        for placed in self._shown():
            if placed.mistake and placed.name in self.fields:
                # The field never got the misshapen answer, so its own errors would mislead.
                self.errors.pop(placed.name, None)
                self.add_error(placed.name, placed.mistake)
            elif placed.mistake:
                self.add_error(None, f"{placed.name}: {placed.mistake.message}")
            elif _lacks_a_row(placed):
                label = placed.component.label(placed.place.scope.for_show())
                self.add_error(None, _("“%s” needs at least one row.") % label)
            elif isinstance(placed.component, Input) and placed.place.is_locked:
                try:
                    _check_read_only(placed, placed.component)
                except ValidationError as error:
                    self.add_error(placed.name, error)
        # The fields that the posted page offered, or None if no page listed them, as with JSON.
        seen = self._submission.shown
        if self.wants_an_update or (seen is not None and not seen.issuperset(self._open_names())):
            message = _("Your answers have changed the form. Please check it, and send it again.")
            raise ValidationError(message, code="changed")
        return self.cleaned_data

    def results(self, stored: Mapping[str, Any]) -> dict[str, Any]:
        """Return the variables that a valid form sets. `stored` has its files' saved names.

        A designed form leaves out the rows of a list in which nothing is filled in.
        """
        results: dict[str, Any] = {}
        for placed in everything_in(self._tree):
            if placed.place.is_cleared:
                value = None
            elif not placed.place.is_stored or (value := self._result(placed, stored)) is MISSING:
                continue
            variable = str(placed.place.target[0])
            if variable not in results:  # A dict keeps the members that the form does not set.
                results[variable] = deepcopy(self.variables.get(variable))
            set_at(results, placed.place.target, deepcopy(value))
        for placed in self._tree if self.is_designed else ():
            if isinstance(placed.component, Repeated) and placed.place.is_open:
                rows = value_at(results, placed.place.target)
                rows[:] = [row for row in rows if any(cell not in _BLANK for cell in row.values())]
        return results

    def draft(self) -> dict[str, Any]:
        """Return the changed answers, without files, to be passed as `initial` another time."""
        draft = {}
        for placed in self._shown():
            if placed.answer is MISSING:
                continue
            if isinstance(placed.component, Repeated):
                # A list's answer is the numbers of its rows, which a page posts in this form.
                draft[placed.name] = ",".join(map(str, placed.answer))
            elif placed.name in self.changed_data and html_name(placed.name) not in self.files:
                # A draft's numbers are plain, so a bare "2.500" would come back as 2.5.
                is_ambiguous = isinstance(placed.answer, numbers.AmbiguousNumber)
                draft[placed.name] = f"{placed.answer}?" if is_ambiguous else placed.answer
        return draft

    def hidden_for_now(self) -> Iterator[forms.BoundField]:
        """Yield, with no values, the hidden fields that different answers could reveal."""
        self._budget.restart()  # Making the form may have used most of the budget.
        names = set(self.fields)
        for placed in everything_in(self._tree):
            if isinstance(placed.component, Input) and placed.name not in names:
                names.add(placed.name)
                try:
                    yield self._field(placed, placed.component).get_bound_field(self, placed.name)
                except Unworkable:
                    # The form works without its hidden fields, so their list is only cut short.
                    return

    def without_a_field(self) -> Iterator[tuple[str, str, int | None]]:
        """Yield the name and the label of each hidden field, and of each list with its length."""
        for placed in everything_in(self._tree):
            if isinstance(placed.component, Keyed) and placed.name not in self.fields:
                label = placed.component.label(placed.place.scope.for_show())
                is_stored = isinstance(value_at(self.variables, placed.place.source), list)
                yield placed.name, label, len(placed.rows) if is_stored and placed.rows else None

    def get_context(self) -> dict[str, Any]:
        """Return the template's context, with the reason in `fault` if the form cannot be shown."""
        self._budget.restart()
        fault, parts = self.fault, []
        try:
            parts = page.parts_of(self, self._tree)
        except Unworkable as error:
            fault = str(error)
        return {
            "form": self,
            "fault": fault,
            "parts": parts,
            "shown": json.dumps(self._open_names()),
            "can_change": self.can_change,
        }

    @cached_property
    def _roster(self) -> Roster:
        if self.tenant is None:
            raise Unworkable("It asks for a person, and is not for any tenant.")
        return type(self).roster_of(self.tenant)

    def _shown(self) -> Iterator[Placed]:
        return (placed for placed in everything_in(self._tree) if not placed.place.is_hidden)

    def _open_names(self) -> list[str]:
        """List the names of the fields that can be filled in."""
        return [name for name, field in self.fields.items() if not field.disabled]

    def _result(self, placed: Placed, stored: Mapping[str, Any]) -> Any:
        """Return the value to store for a component, or `MISSING` if it has none.

        A locked input keeps its variable exactly. A list gives its rows as they started, and the
        inputs in it then set their members.
        """
        component = placed.component
        if isinstance(component, Computed):
            return placed.value
        if isinstance(component, Repeated):
            return placed.start
        if not isinstance(component, Input):
            return MISSING
        if component.kind is Kind.FILE:
            return placed.start if placed.answer is MISSING else stored[placed.name]
        if placed.place.is_locked and value_at(self.variables, placed.place.source) is not MISSING:
            return placed.start
        return placed.value

    def _add_fields(self, tree: list[Placed], row: str) -> None:
        """Add a field for each input that is shown.

        `row` is a prefix for labels, such as "Lines 2: ", which tells the rows of a list apart
        where the fields are listed without the page's layout.
        """
        for placed in tree:
            if placed.place.is_hidden:
                continue
            if isinstance(placed.component, Input):
                self._add_field(placed, placed.component, row)
            self._add_fields(placed.children, row)
            for position, inner in enumerate(placed.rows.values(), 1):
                label = placed.component.label(placed.place.scope.for_show()) or placed.name
                self._add_fields(inner, f"{row}{label} {position}: ")

    def _add_field(self, placed: Placed, component: Input, row: str) -> None:
        """Add an input's field, with its starting value and any answer that was sent for it."""
        converter = Converter(component, placed.place.scope, placed.start)
        field = self.fields[placed.name] = self._field(placed, component)
        field.label = f"{row}{field.label}"
        if component.kind is Kind.FILE:
            field.initial = _own_files(placed.start)
            if placed.answer is not MISSING:
                self.files.setlist(html_name(placed.name), placed.answer)
            return
        if value_at(self.variables, placed.place.source) not in (MISSING, None):
            # The masking of secrets reads this, to tell a stored value from a mere default.
            self.stored_names.add(placed.name)
        posted: Any = as_text(placed.start)
        try:
            posted = converter.as_posted(placed.start)
            field.initial = converter.field().clean(posted)
        except ValidationError:  # The variable does not fit the field.
            field.initial = posted
            # Django validates a disabled field's initial value, and the user could not correct it.
            if field.disabled:
                self.fields[placed.name] = _as_plain_text(field, placed.start)
        if self.is_bound:
            # A field with no answer is validated with the value that it started from.
            answer = posted if placed.answer is MISSING else placed.answer
            self.data[html_name(placed.name)] = answer  # type: ignore[index]
        elif placed.answer is not MISSING:
            self.initial[placed.name] = placed.answer

    def _field(self, placed: Placed, component: Input) -> forms.Field:
        """Make an input's field with its label, help text and validators, but with no value."""
        scope = placed.place.scope
        field = Converter(component, scope, placed.start).field()
        if component.kind is Kind.PERSON:
            field = PersonField(self._roster, search_in(self._posted, placed.name))
        field.label = component.label(scope.for_show()) or component.key[-1]
        # Django takes a help text for HTML.
        field.help_text = escape(component.description(scope.for_show()))
        field.disabled = placed.place.is_locked
        # Whatever rules hold for a locked field are applied by `clean`.
        if not field.disabled:
            field.required = component.rules.required
            field.validators += validators_of(component, scope)
        if component.kind is Kind.NUMBER and _is_never_negative(field):
            field.widget.attrs["inputmode"] = "decimal"  # Some such keypads have no minus sign.
        if component.placeholder:
            field.widget.attrs["placeholder"] = component.placeholder
        if file_types := component.rules.file_types(scope):
            field.widget.attrs["accept"] = file_types
        return field


def _is_never_negative(field: forms.Field) -> bool:
    minimums = (one for one in field.validators if isinstance(one, MinValueValidator))
    return any(one.limit_value >= 0 for one in minimums)


def _lacks_a_row(placed: Placed) -> bool:
    """Say whether a list that needs a row has none in which anything is filled in."""
    if not (isinstance(placed.component, Repeated) and placed.component.needs_a_row):
        return False
    cells = (cell for row in placed.rows.values() for cell in row if not cell.place.is_hidden)
    return placed.place.is_open and all(cell.value in _BLANK for cell in cells)


def _check_read_only(placed: Placed, component: Input) -> None:
    """Raise `ValidationError` if a read-only input's value breaks a rule that holds for it."""
    if placed.place.is_disabled or not component.rules.hold_if_read_only:
        return
    is_unticked = component.kind is Kind.CHECKBOX and not placed.value
    if component.rules.required and (placed.value in _BLANK or is_unticked):
        raise ValidationError(_("This is required, and cannot be filled in here."), code="required")
    if component.kind not in (Kind.NUMBER, Kind.TEXT, Kind.LONG_TEXT):
        return
    field = Converter(component, placed.place.scope, placed.start).field()
    try:
        value = field.clean(as_text(placed.value))
    except ValidationError:
        return  # The variable does not fit the field, and is shown as plain text.
    field.validators = validators_of(component, placed.place.scope)
    field.run_validators(value)


def _as_plain_text(field: forms.Field, value: Any) -> forms.Field:
    """Make a read-only text field, to show a variable that does not fit a locked field's type."""
    return forms.CharField(
        label=field.label,
        help_text=field.help_text,
        initial=as_text(value),
        required=False,
        disabled=True,
    )


def _own_files(value: Any) -> Any:
    """Return the value if it names only files that were uploaded to orchestra, and else None.

    Other text in a variable must not become a link into the site's storage.
    """
    names = value if isinstance(value, list) else [value]
    are_ours = all(
        isinstance(name, str) and name.startswith("orchestra/") and "/../" not in name
        for name in names
    )
    return value if are_ours else None
