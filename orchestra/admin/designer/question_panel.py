"""The form builder's own form: a card for each question, of which one may be open."""

from collections.abc import Callable
from dataclasses import dataclass, field
from decimal import Decimal
from functools import partial
from typing import Any

from django import forms
from django.utils.translation import gettext as _

from orchestra.admin.designer.editing import Editing
from orchestra.admin.designer.panels import Button, Panel, Section, Words, checkbox, select, text
from orchestra.admin.designer.rows import ConditionInputs
from orchestra.designs import blueprint as parts
from orchestra.designs import conditions, edits, form_checks, form_edits, questions
from orchestra.designs.blueprint import MAX_LABEL, Blueprint, Form
from orchestra.designs.questions import KINDS, Component, Option, Place, Question
from orchestra.designs.values import MAX_DIGITS
from orchestra.exceptions import InvalidInput
from orchestra.formats.forms import numbers

MAX_HELP = 1_000
MAX_LENGTH = 100_000  # Of an answer in text.

FormEdit = Callable[[Form | None], Form]

# A new question of these kinds is required, since an empty answer would take a request past a
# condition such as "more than 500".
_DECIDING_KINDS = ("number", "date", "yes_or_no", "choice", "person")


@dataclass
class Card:
    name: str  # As in "lines" or "lines.price".
    question: Question
    notes: list[str]
    problems: list[form_checks.FormProblem]
    buttons: list[Button]
    sections: list[Section] = field(default_factory=list)  # Only an open card has any.
    columns: list["Card"] = field(default_factory=list)
    adder: list[Section] = field(default_factory=list)  # For a list's next column.


class QuestionPanel(Panel):
    def __init__(
        self, editing: Editing, node: parts.Start | parts.ForPeople, data: Any, opened: str
    ) -> None:
        super().__init__(editing, node, data)
        self._form = node.form
        self._opened = self.opened_next = opened
        self._problems = list(form_checks.of(self.setting, node)) if editing.is_own else []
        self._removals: set[str] = set()
        self.problems = [problem for problem in self._problems if not problem.place]
        self.open_card: Card | None = None
        self.cards: list[Card] = []
        placed = dict(questions.each_in(self._form))
        for place, component in placed.items():
            outer = self.cards[-1] if len(place) > 1 else None
            card = self._card(place, component, outer, is_last=_next_to(place) not in placed)
            (outer.columns if outer else self.cards).append(card)
        for position, card in enumerate(self.cards):
            if card.question.kind == "list" and opened.partition(".")[0] == card.name:
                card.adder = self._adder((position,), card.name)
        self.adder = self._adder((), "")
        self._actions["done"] = self._close

    def apply(self, action: str) -> Blueprint:
        if action in self._removals:  # What was typed into a question goes with it.
            return self._close(self._actions[action](self.setting.blueprint))
        if self._opened and not self.open_card and "label" in self.data:
            raise InvalidInput(_("That question is not in the form."))
        return super().apply(action)

    def _close(self, blueprint: Blueprint) -> Blueprint:
        if self.opened_next == self._opened:  # A column gives way to its list.
            self.opened_next = self._opened.rpartition(".")[0]
        return blueprint

    def _of_the_form(self, edit: FormEdit) -> Callable[[Blueprint], Blueprint]:
        def of_the_blueprint(blueprint: Blueprint) -> Blueprint:
            form = getattr(blueprint.node(self.node.id), "form", None)
            edited = edit(form)
            return (
                blueprint if edited == form else edits.change(blueprint, self.node.id, form=edited)
            )

        return of_the_blueprint

    def _card(self, place: Place, component: Component, outer: Card | None, is_last: bool) -> Card:
        question = questions.read(component)
        name = f"{outer.name}.{question.key}" if outer else question.key
        # A second click on a button must not hit the question that has moved up into this place.
        is_named = question.key and f"remove {name}" not in self._actions
        at = name if is_named else "#" + ".".join(map(str, place))
        up, down = (partial(form_edits.move, place=place, by=by) for by in (-1, 1))
        offers = [
            ("up", "↑", _("Move “%s” up"), up if place[-1] else None),
            ("down", "↓", _("Move “%s” down"), None if is_last else down),
            ("remove", "✕", _("Remove “%s”"), partial(form_edits.remove, place=place)),
        ]
        buttons = (
            self.button(f"{action} {at}", sign, self._of_the_form(edit), spoken % question.label)
            for action, sign, spoken, edit in offers
            if edit
        )
        problems = [problem for problem in self._problems if problem.place == place]
        notes = self._notes(place, component, question)
        card = Card(name, question, notes, problems, list(filter(None, buttons)))
        if name == self._opened and question.kind != "other" and not self.open_card:
            self.open_card = card
            self._removals.add(f"remove {at}")
            self._open(card, place)
        return card

    def _notes(self, place: Place, component: Component, question: Question) -> list[str]:
        notes = [str(KINDS.get(question.kind, _("Imported")))]
        if question.is_required:
            notes.append(_("required"))
        if question.shown_if.rows:
            fields = form_checks.testable(self.setting, self.node, place)
            notes.append(_("only if %s") % conditions.in_words(question.shown_if, fields.get))
        elif hide := questions.hide_of(component):
            notes.append(_("hidden if %s") % hide.removeprefix("="))
        return notes

    def _open(self, card: Card, place: Place) -> None:
        """Add the inputs of the open question. Each setting has a function that reads its value."""
        question = card.question
        first = self.section()
        card.sections.append(first)
        settings: dict[str, Callable[[], Any]] = {}

        def ask(name: str, form_field: forms.Field) -> Any:
            given = self.input(name, form_field, getattr(question, name))
            settings[name] = given.read
            return given

        label = text(_("Question") if len(place) == 1 else _("Column"), MAX_LABEL, required=True)
        kind = select(_("Kind of answer"), _kinds(is_a_column=len(place) > 1), saves=True)
        first.row(ask("label", label), ask("kind", kind))
        needed = _("Needs at least one row") if question.kind == "list" else _("Must be answered")
        first.row(ask("is_required", checkbox(needed, saves=True)))
        if question.kind == "choice":
            settings["options"] = self._options(first, place, question)
        if question.kind != "list":
            first.row(ask("help", text(_("Help, shown under the question"), MAX_HELP, rows=1)))
        if rows := _limits(question.kind):
            has_a_range = (question.least, question.most) != (None, None)
            is_set = has_a_range or question.switch or question.file_types
            card.sections.append(limits := self.section(_("Limits"), is_folded=not is_set))
            for row in rows:
                limits.row(*(ask(name, form_field) for name, form_field in row.items()))
        fields = form_checks.testable(self.setting, self.node, place)
        if fields or question.shown_if.rows:
            shown = self.section(_("Shown only if…"), is_folded=not question.shown_if.rows)
            card.sections.append(shown)
            inputs = ConditionInputs(
                self, shown, "if", question.shown_if, fields, takes_an_expression=False
            )
            settings["shown_if"] = inputs.cleaned

        def change(form: Form | None) -> Form:
            cleaned = {name: _as_stored(read()) for name, read in settings.items()}
            return form_edits.change(form, place, **cleaned)

        self.on_save(self._of_the_form(change))

    def _options(
        self, section: Section, place: Place, question: Question
    ) -> Callable[[], tuple[Option, ...]]:
        """Add a line for each of a choice's options, and a box for more."""
        inputs = {}
        if question.options:
            section.row(Words(_("Options"), "heading"))
        for at, option in enumerate(question.options):
            label = text(_("Option %d") % (at + 1), MAX_LABEL, required=True)
            inputs[option.value] = self.input(f"option_{at}", label, option.label, hides_label=True)
            up, remove = (
                self._of_the_form(partial(edit, place=place, at=at))
                for edit in (form_edits.raise_option, form_edits.remove_option)
            )
            section.row(
                inputs[option.value],
                self.button(f"raise {option.value}", "↑", up, _("Move “%s” up") % option.label)
                if at
                else None,
                self.button(f"drop {option.value}", "✕", remove, _("Remove “%s”") % option.label),
            )
        prompt = _("More options, one to a line") if inputs else _("Options, one to a line")
        box = text(prompt, MAX_LABEL * form_edits.MAX_OPTIONS, rows=2 if inputs else 4)
        more = self.input("new_options", box, "")
        if self.editing.may_edit:
            section.row(more, self.button("add options", _("Add"), lambda blueprint: blueprint))

        def cleaned() -> tuple[Option, ...]:
            kept = (Option(value, given.value) for value, given in inputs.items())
            lines = filter(None, (" ".join(line.split()) for line in more.value.splitlines()))
            return form_edits.with_new_options(kept, lines)

        return cleaned

    def _adder(self, place: Place, name: str) -> list[Section]:
        """Add the inputs for a new question, or for a new column of the list at `place`."""
        if not self.editing.may_edit:
            return []
        section = self.section()
        prefix = "column" if place else "new"
        if place:
            box = text(_("Add a column"), MAX_LABEL, placeholder=_("Such as: Price"))
        else:
            box = text(_("Add a question"), MAX_LABEL, placeholder=_("Such as: How many days?"))
        label = self.input(f"{prefix}_label", box, "")
        choices = _kinds(is_a_column=bool(place))
        chips = forms.ChoiceField(
            label=_("Answered with"), choices=choices, widget=forms.RadioSelect, required=False
        )
        kind = self.input(f"{prefix}_kind", chips, "text")

        def add(form: Form | None) -> Form:
            chosen: Any = kind.value or "text"
            if place:
                form = form_edits.add_column(form, place, chosen, label.value)
            else:
                taken = form_edits.keys_in_use(self.setting)
                form = form_edits.add(form, chosen, label.value, taken)
                last = len(questions.components_of(form)) - 1
                form = form_edits.change(form, (last,), is_required=chosen in _DECIDING_KINDS)
            holder = questions.components_of(form)[place[0]] if place else form
            key = questions.read(questions.components_of(holder)[-1]).key
            self.opened_next = f"{name}.{key}" if place else key
            return form

        # Enter saves the page, and so adds what has been typed here.
        edit = self._of_the_form(add)
        self.on_save(lambda blueprint: edit(blueprint) if label.value else blueprint)
        section.row(label)
        section.row(kind)
        words = _("Add the column") if place else _("Add the question")
        section.row(
            self.button(f"add {prefix}", words, lambda draft: draft if label.value else edit(draft))
        )
        return [section]


def _next_to(place: Place) -> Place:
    return (*place[:-1], place[-1] + 1)


def _kinds(*, is_a_column: bool) -> dict[str, Any]:
    return {kind: name for kind, name in KINDS.items() if not (is_a_column and kind == "list")}


def _limits(kind: str) -> list[dict[str, forms.Field]]:
    """Return the lines of inputs for a kind's limits, each input under its setting's name."""
    number = partial(numbers.DecimalField, max_digits=MAX_DIGITS - 1, required=False)
    length = partial(numbers.IntegerField, min_value=1, max_value=MAX_LENGTH, required=False)
    match kind:
        case "text" | "long_text":
            least, most = _("Fewest characters"), _("Most characters")
            return [{"least": length(label=least), "most": length(label=most)}]
        case "number":
            return [
                {"least": number(label=_("At least")), "most": number(label=_("At most"))},
                {"switch": checkbox(_("Only whole numbers"), saves=True)},
            ]
        case "date":
            return [{"switch": checkbox(_("Not in the past"), saves=True)}]
        case "file":
            types = text(_("Kinds of file"), MAX_LABEL, placeholder=_("Such as: .pdf, .jpg"))
            return [{"file_types": types}, {"switch": checkbox(_("Several files"), saves=True)}]
    return []


def _as_stored(value: Any) -> Any:
    if isinstance(value, str):
        return value.replace("\r\n", "\n")  # Browsers send the line ends of Windows.
    return Decimal(value) if type(value) is int else value
