"""The form of a node's panel. Its sections add their inputs, and say what each does to a draft."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from html import escape
from typing import Any

from django import forms
from django.forms.utils import flatatt
from django.utils.safestring import SafeString, mark_safe
from django.utils.translation import gettext as _

from orchestra.admin.designer.editing import Editing
from orchestra.designs import edits
from orchestra.designs.blueprint import Blueprint, Node
from orchestra.exceptions import InvalidInput
from orchestra.models.fields import digest

Edit = Callable[[Blueprint], Blueprint]
AT_ONCE = {"data-saves": ""}  # The page's script saves the form as soon as such an input changes.


@dataclass(frozen=True)
class Input:
    form: forms.BaseForm
    name: str
    hides_label: bool = False
    kind: str = "input"

    @property
    def field(self) -> forms.BoundField:
        return self.form[self.name]

    @property
    def value(self) -> Any:
        return self.read()

    def read(self) -> Any:
        return self.form.cleaned_data[self.name]


@dataclass(frozen=True)
class Button:
    value: str
    label: str
    spoken: str = ""  # What a screen reader says, if the label is only a sign.
    kind: str = "button"


@dataclass(frozen=True)
class Link:
    url: str
    label: str
    kind: str = "link"


@dataclass(frozen=True)
class Words:
    text: str
    kind: str = "note"  # Or "heading", "text", or "markup" for what is safe already.


@dataclass
class Section:
    title: str = ""
    is_folded: bool = False  # It is closed at first, since it is seldom needed.
    rows: list[list[Any]] = field(default_factory=list)

    def row(self, *items: Input | Button | Link | Words | None) -> None:
        self.rows.append([item for item in items if item is not None])


class Panel(forms.Form):
    def __init__(self, editing: Editing, node: Node, data: Any) -> None:
        super().__init__(data, label_suffix="", use_required_attribute=False)
        self.editing = editing
        self.setting = editing.setting
        self.node = node
        self.shown = digest_of(node)
        self.sections: list[Section] = []
        self.cache: dict[str, Any] = {}  # For what several sections read.
        self._edits: list[Edit] = []
        self._actions: dict[str, Edit] = {"save": lambda blueprint: blueprint}

    def section(self, title: str = "", *, is_folded: bool = False) -> Section:
        self.sections.append(Section(title, is_folded and not self.is_bound))
        return self.sections[-1]

    def input(
        self, name: str, form_field: forms.Field, initial: Any, *, hides_label: bool = False
    ) -> Input:
        form_field.initial = initial
        form_field.disabled = not self.editing.may_edit
        self.fields[name] = form_field
        return Input(self, name, hides_label)

    def setting_input(self, name: str, form_field: forms.Field) -> Input:
        """Add an input whose cleaned value is the node's setting of the same name."""
        given = self.input(name, form_field, getattr(self.node, name))
        self.on_save_set(name, given.read)
        return given

    def on_save(self, edit: Edit, *, is_first: bool = False) -> None:
        self._edits.insert(0 if is_first else len(self._edits), edit)

    def on_save_set(self, name: str, get_value: Callable[[], Any]) -> None:
        """Have a save change one of the node's settings, if it then has another value."""

        def edit(blueprint: Blueprint) -> Blueprint:
            value = get_value()
            # Browsers send the line ends of Windows.
            value = value.replace("\r\n", "\n") if isinstance(value, str) else value
            if value == getattr(self.node, name):
                return blueprint
            return edits.change(blueprint, self.node.id, **{name: value})

        self.on_save(edit)

    def button(self, value: str, label: str, action: Edit, spoken: str = "") -> Button | None:
        """Add a button that saves the panel, and then makes one more edit."""
        self._actions[value] = action
        return Button(value, label, spoken) if self.editing.may_edit else None

    def apply(self, action: str) -> Blueprint:
        """Return the draft with all that was posted, or raise `InvalidInput`."""
        if action not in self._actions:
            raise InvalidInput(_("This step has no such button."))
        if not self.is_valid():
            raise InvalidInput(_("Nothing was saved. Please correct what is marked."))
        blueprint = self.setting.blueprint
        for edit in (*self._edits, self._actions[action]):
            blueprint = edit(blueprint)
        return blueprint


class _Select(forms.Select):
    """Writes its options with no template for each, since a list may have one for every step."""

    def render(self, name: str, value: Any, attrs: Any = None, renderer: Any = None) -> SafeString:
        chosen = self.format_value(value) or []

        def written(choices: Any) -> Iterator[str]:
            for key, label in choices:
                if isinstance(label, list | tuple):
                    options = "".join(written(label))
                    yield f'<optgroup label="{escape(str(key))}">{options}</optgroup>'
                else:
                    mark = " selected" if str(key) in chosen else ""
                    yield f'<option value="{escape(str(key))}"{mark}>{escape(str(label))}</option>'

        attributes = flatatt({"name": name, **self.build_attrs(self.attrs, attrs)})
        return mark_safe(f"<select{attributes}>{''.join(written(self.choices))}</select>")


def digest_of(node: Node) -> str:
    return digest(node.model_dump_json())


def select(label: str, choices: Any, *, saves: bool = False, required: bool = True) -> forms.Field:
    widget = _Select(AT_ONCE if saves else None)
    return forms.ChoiceField(label=label, choices=choices, required=required, widget=widget)


def checkbox(label: str, help_text: str = "", *, saves: bool = False) -> forms.Field:
    widget = forms.CheckboxInput(AT_ONCE if saves else None)
    return forms.BooleanField(label=label, help_text=help_text, required=False, widget=widget)


def text(
    label: str, limit: int, help_text: str = "", *, required: bool = False, **attributes: Any
) -> forms.Field:
    """Make a field of text. With `rows`, it takes several lines."""
    widget = forms.Textarea(attributes) if "rows" in attributes else forms.TextInput(attributes)
    return forms.CharField(
        label=label, max_length=limit, help_text=help_text, required=required, widget=widget
    )
