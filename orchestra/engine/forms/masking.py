"""A form shows a mask in place of a stored secret, and reads that mask back as the secret.

In this file, `kept` is the stored value, or the draft's value, for which a mask stands.
"""

import json
from collections.abc import Mapping
from contextlib import suppress
from functools import cache
from typing import Any

from django import forms
from django.forms import widgets
from django.utils.html import format_html_join
from django.utils.translation import gettext as _

from orchestra.core.values.masking import MASK, has_mask, is_secret, masked, refuse_masks, unmasked
from orchestra.engine.forms.building import AnyForm, is_formset, rows_of
from orchestra.exceptions import InvalidInput
from orchestra.formats.forms import AnalystsForm


def is_secret_field(field: forms.BoundField) -> bool:
    """Say whether a field has a password widget, or a name that marks a secret."""
    has_such_a_name = field.form.is_secret if isinstance(field.form, AnalystsForm) else is_secret
    return has_such_a_name(field.name) or isinstance(field.field.widget, forms.PasswordInput)


def protect(form: AnyForm, draft: Mapping[str, Any]) -> AnyForm:
    """Mask a new form's or formset's secrets. `draft` is keyed by the names that a page posts."""
    for row in rows_of(form):
        for name, field in row.fields.items():
            if not isinstance(field, forms.FileField):
                # Not `row[name]`, which would keep a bound field that the site's form may outdate.
                _protect_field(field.get_bound_field(row, name), draft)
    return form


def shown_value(field: forms.BoundField) -> Any:
    """Return what a field holds, with its secrets masked."""
    value = field.value()
    if is_secret_field(field):
        return value if value in (None, "") else MASK
    if isinstance(field.field, forms.JSONField):
        with suppress(TypeError, ValueError):
            if (shown := masked(parsed := json.loads(value))) != parsed:
                return json.dumps(shown, ensure_ascii=False)
    return masked(value)


def restored_draft(draft: dict[str, Any], form: AnyForm) -> dict[str, Any]:
    """Replace the masks in a draft with the values that they stood for in the form as shown."""
    shown: dict[str, Any] = {}
    for row in rows_of(form) if form is not None else ():
        shown |= {field.html_name: _current_value(field) for field in row}
    if is_formset(form):
        shown[form.prefix] = [{f.name: _current_value(f) for f in row} for row in form.forms]
    restored = {name: _restored(value, shown.get(name)) for name, value in draft.items()}
    refuse_masks(restored)
    return restored


def _current_value(field: forms.BoundField) -> Any:
    """Return a field's submitted value, or in an unbound form its initial value."""
    return field.data if field.form.is_bound else field.initial


def _restored(posted: Any, kept: Any) -> Any:
    """Return what was posted, with each mask replaced by the part of `kept` that it stood for."""
    if kept in (None, "") or not has_mask(posted, within_text=True):
        return posted
    if isinstance(posted, str) and posted != MASK:  # It may be the text of a JSON field.
        with suppress(TypeError, ValueError):
            original = json.loads(kept) if isinstance(kept, str) else kept
            return json.dumps(unmasked(json.loads(posted), original), ensure_ascii=False)
    return unmasked(posted, kept)


def _protect_field(bound: forms.BoundField, draft: Mapping[str, Any]) -> None:
    """If a field holds a stored secret, give it a widget that masks and restores the secret.

    A JSON field is treated likewise, since its members may be secrets.
    """
    field = bound.field
    is_json = isinstance(field, forms.JSONField)
    if not (is_json or is_secret_field(bound)):
        return
    field.validators = [*field.validators, _refuse_a_mask]
    if callable(field.initial) and bound.name not in bound.form.initial:
        return  # The value is made anew for each form, so none is stored.
    if field.widget.is_hidden and bound.name not in bound.form.initial:
        return  # The site has put it there to see what comes back, as to detect a stale page.
    kept = draft.get(bound.html_name, MASK)
    if kept == MASK:
        kept = bound.initial
    if kept in (None, "", []):
        return
    if _offers_choices(field.widget) and not (bound.html_name in draft or _is_stored(bound)):
        return  # It is only the choice that the form suggests.
    # Django's hidden copy of the initial value would put the secret in the page.
    field.show_hidden_initial = False
    if "invalid_choice" in field.error_messages:  # Django's own message would quote the secret.
        message = _("Select a valid choice. That choice is not one of the available choices.")
        field.error_messages["invalid_choice"] = message
    widget: Any = field.widget
    if _needs_a_text_box(widget) and is_secret_field(bound):
        widget = forms.TextInput()
        widget.is_required = field.required
        widget.is_localized = field.localize
    # A password input is otherwise rendered empty, and so could not show the mask.
    if isinstance(widget, forms.PasswordInput):
        widget.render_value = True
    # Each form has its own copy of a widget.
    widget.__class__ = _masking_subclass(widget.__class__)
    widget.masking = (bound, kept)
    field.widget = widget


def _offers_choices(widget: forms.Widget) -> bool:
    return isinstance(widget, forms.CheckboxInput | widgets.ChoiceWidget)


def _is_stored(bound: forms.BoundField) -> bool:
    """Say whether a field's initial value is stored data, and not just a default."""
    form = bound.form
    if isinstance(form, AnalystsForm):
        return bound.name in form.stored_names
    is_new = isinstance(form, forms.BaseModelForm) and form.instance._state.adding
    return bound.name in form.initial and not is_new


@cache
def _masking_subclass(kind: Any) -> Any:
    """Return a subclass of a widget class with the masking mixin that suits it."""
    mixin: type = _Masking
    if issubclass(kind, forms.CheckboxInput):
        mixin = _MaskingCheckbox
    elif issubclass(kind, widgets.ChoiceWidget):
        mixin = _MaskingChoices
    elif issubclass(kind, forms.MultiWidget | forms.SelectDateWidget):
        mixin = _MaskingParts
    return type(kind)(kind.__name__, (mixin, kind), {})


def _needs_a_text_box(widget: forms.Widget) -> bool:
    """Say whether a browser would drop or refuse a mask in this input, as in one for a number."""
    if isinstance(widget, forms.CheckboxInput) or not isinstance(widget, widgets.Input):
        return False
    return widget.input_type not in ("text", "password", "hidden") or "pattern" in widget.attrs


def _refuse_a_mask(value: Any) -> None:
    """Reject a value that still has a mask after the widget has restored the stored secrets."""
    if has_mask(value):
        message = _("This mask stands for no stored value. Type the value.")
        raise forms.ValidationError(message, code="masked")


class _Masking(forms.Widget):
    """Mixed into the widget of a field that holds a secret."""

    masking: tuple[forms.BoundField, Any]  # The field, and the value that its mask stands for.

    def value_from_datadict(self, data: Any, files: Any, name: str) -> Any:
        """Return the submitted value, with each mask replaced by the secret for which it stands."""
        bound, kept = self.masking
        is_json = isinstance(bound.field, forms.JSONField)
        sent = data.getlist(name) if hasattr(data, "getlist") else data.get(name)
        if is_secret_field(bound) and sent in (MASK, [MASK]):
            if isinstance(self, forms.MultiWidget) and not isinstance(kept, list):
                return self.decompress(kept)
            # A JSON field's draft is JSON text already, which `prepare_value` would quote again.
            is_typed = isinstance(kept, str) and kept != bound.initial
            value = kept if is_json and is_typed else bound.field.prepare_value(kept)
            return value if isinstance(value, str | bool | list) else str(value)
        posted = super().value_from_datadict(data, files, name)
        with suppress(InvalidInput):  # The field's validator refuses a mask that is left.
            return _restored(posted, kept) if is_json else posted
        return posted

    def is_the_secret(self, value: Any) -> bool:
        """Say whether a value is the field's stored secret, and not something newly typed."""
        bound, kept = self.masking
        spellings = (str(kept), str(bound.field.prepare_value(kept)))
        return is_secret_field(bound) and str(value) in spellings

    def get_context(self, name: str, value: Any, attrs: Any) -> dict[str, Any]:
        """Return the template's context, with a mask in place of each stored secret."""
        bound, kept = self.masking
        if not is_secret_field(bound):
            value = self._with_members_masked(value, kept)
        elif _offers_choices(self):
            pass  # The mask is one more of its choices.
        elif self.is_the_secret(value):
            value = MASK
            # The limits are for the secret. A browser must not apply them to the mask.
            attrs = (attrs or {}) | {"maxlength": False, "minlength": False}
        elif isinstance(self, forms.PasswordInput):
            value = None  # As in Django, a password that was typed is never sent back.
        return super().get_context(name, value, attrs)

    @staticmethod
    def _with_members_masked(text: Any, kept: Any) -> Any:
        """Mask the stored secrets in JSON text.

        If a secret has only just been typed, no mask could restore it, so the text is left alone.
        """
        with suppress(TypeError, ValueError):
            original = json.loads(kept) if isinstance(kept, str) else kept
            value = json.loads(text)
            shown = masked(value)
            if shown != value and unmasked(shown, original) == value:
                return json.dumps(shown, ensure_ascii=False)
        return text


class _MaskingChoices(_Masking, widgets.ChoiceWidget):
    """Shows the mask as an extra, selected choice, in place of the stored selection."""

    def optgroups(self, name: str, value: Any, attrs: Any = None) -> Any:
        bound, kept = self.masking
        if value != self.format_value(bound.field.prepare_value(kept)):
            return super().optgroups(name, value, attrs)
        groups = super().optgroups(name, [], attrs)
        at = len(groups)
        # A site's own `create_option` may expect a model object behind each value.
        label = _("Keep the hidden answer")
        mask = widgets.ChoiceWidget.create_option(self, name, MASK, label, True, at, attrs=attrs)
        return [*groups, (None, [mask], at)]


class _MaskingCheckbox(_Masking):
    """A checkbox cannot show a mask, so a select with Yes, No and the mask replaces it."""

    def render(self, name: str, value: Any, attrs: Any = None, renderer: Any = None) -> Any:
        choices = [("true", _("Yes")), ("false", _("No")), (MASK, _("Keep the hidden answer"))]
        picked = MASK if self.is_the_secret(value) else str(bool(value)).lower()
        return forms.Select(choices=choices).render(name, picked, attrs, renderer)


class _MaskingParts(_Masking):
    """Shows a text box with a mask for each input of a widget that has several."""

    def _parts(self, name: str, value: Any) -> dict[str, Any]:
        """Return the parts of a value, by the names that a page posts."""
        widget: Any = self
        if isinstance(widget, forms.SelectDateWidget):
            return {f"{name}_{part}": one for part, one in widget.format_value(value).items()}
        parts = value if isinstance(value, list | tuple) else widget.decompress(value)
        return dict(zip((name + end for end in widget.widgets_names), parts, strict=False))

    def _stored_parts(self, name: str) -> dict[str, Any]:
        """Return the parts of the stored secret, by the names that a page posts."""
        return self._parts(name, self.masking[1])

    def value_from_datadict(self, data: Any, files: Any, name: str) -> Any:
        data = data.copy()
        for part, stored in self._stored_parts(name).items():
            if data.get(part) == MASK:
                data[part] = "" if stored is None else str(stored)
        return super().value_from_datadict(data, files, name)

    def render(self, name: str, value: Any, attrs: Any = None, renderer: Any = None) -> Any:
        stored, attrs = self._stored_parts(name), attrs or {}
        boxes = []
        for at, (part, typed) in enumerate(self._parts(name, value).items()):
            shown = MASK if str(typed) == str(stored.get(part)) else typed
            own = attrs | {"id": f"{attrs['id']}_{at}"} if "id" in attrs else attrs
            boxes.append([forms.TextInput().render(part, shown, own, renderer)])
        return format_html_join(" ", "{}", boxes)
