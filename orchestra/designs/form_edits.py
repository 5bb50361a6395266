"""The edits of a form, as pure functions from a form to a form."""

import re
from collections.abc import Callable, Collection, Iterable
from dataclasses import replace
from typing import Any

from django.utils.text import slugify
from django.utils.translation import gettext as _

from orchestra.core.values.masking import is_secret
from orchestra.designs import forms, keys, questions
from orchestra.designs.blueprint import MAX_LABEL, Form
from orchestra.designs.questions import Component, Kind, Option, Place, Question
from orchestra.designs.setting import Setting
from orchestra.exceptions import InvalidInput

MAX_QUESTIONS = 100
MAX_COLUMNS = 9  # With as many rows as a list may have, the form is still within its limits.
MAX_OPTIONS = 200

# In a variable's name these words mark a secret. In a question they seldom do.
_EVERYDAY_WORDS = re.compile(r"\b(keys?|pass(es)?|signatures?|authori[sz]ations?)\b", re.IGNORECASE)
_SECRET_WORDS = re.compile(r"\b(access|private|licen[cs]e|encryption|ssh)\b", re.IGNORECASE)


def keys_in_use(setting: Setting) -> set[str]:
    """Return the names that a new question must not have, wherever in the design it is."""
    facts = setting.toolbox._facts
    taken = {*setting.fields.by_path, *setting.blueprint.by_id, *facts.declared, *facts.form_fields}
    for node in setting.blueprint.nodes:  # Not every form's answers become variables.
        taken.update(field.path for field in forms.fields_of(getattr(node, "form", None)))
    return taken


def add(form: Form | None, kind: Kind, label: str, taken: Collection[str] = ()) -> Form:
    """Add a question at the end, with a key that is made from its label and is not `taken`."""
    if len(components := questions.components_of(form)) >= MAX_QUESTIONS:
        raise InvalidInput(_("A form can have at most %d questions.") % MAX_QUESTIONS)
    return _editing(form, (), lambda _old: [*components, _new(kind, label, components, taken)])


def add_column(form: Form | None, place: Place, kind: Kind, label: str) -> Form:
    if question_at(form, place).kind != "list" or kind == "list":
        raise InvalidInput(_("Only a list has columns, and a column cannot be a list."))
    if len(columns := questions.components_of(_component_at(form, place))) >= MAX_COLUMNS:
        raise InvalidInput(_("A list can have at most %d columns.") % MAX_COLUMNS)
    return _editing(form, place, lambda _old: [*columns, _new(kind, label, columns, ())])


def change(form: Form | None, place: Place, **settings: Any) -> Form:
    """Change some of a question's settings. With another kind, it loses those of its old kind."""
    old = question_at(form, place)
    new = replace(old, **settings, key=old.key)
    if new.kind != old.kind:
        if questions.components_of(_component_at(form, place)):
            raise InvalidInput(_("Remove the list’s columns before changing its kind."))
        if {old.kind, new.kind} != {"text", "long_text"}:
            new = replace(new, least=None, most=None, switch=False)
    _check(new, is_a_column=len(place) > 1)
    component = questions.written(new, _component_at(form, place))
    at = place[-1]
    return _editing(form, place[:-1], lambda ones: [*ones[:at], component, *ones[at + 1 :]])


def with_new_options(options: Iterable[Option], labels: Iterable[str]) -> tuple[Option, ...]:
    """Add an option for each label that no option has yet."""
    found = dict(options)
    for label in labels:
        if len(label) > MAX_LABEL:
            raise InvalidInput(_("An option can have at most %d characters.") % MAX_LABEL)
        if label not in found.values():
            found[keys.key_for(label, found)] = label
        if len(found) > MAX_OPTIONS:
            raise InvalidInput(_("A choice can have at most %d options.") % MAX_OPTIONS)
    return tuple(Option(*option) for option in found.items())


def raise_option(form: Form | None, place: Place, at: int) -> Form:
    options = list(question_at(form, place).options)
    options.insert(at - 1, options.pop(at))
    return change(form, place, options=tuple(options))


def remove_option(form: Form | None, place: Place, at: int) -> Form:
    options = question_at(form, place).options
    return change(form, place, options=(*options[:at], *options[at + 1 :]))


def move(form: Form | None, place: Place, by: int) -> Form:
    """Move a question up or down, and no further than an end of its form or its list."""
    component = _component_at(form, place)

    def moved(components: list[Component]) -> list[Component]:
        del components[place[-1]]
        components.insert(max(place[-1] + by, 0), component)
        return components

    return _editing(form, place[:-1], moved)


def remove(form: Form | None, place: Place) -> Form:
    _component_at(form, place)
    return _editing(form, place[:-1], lambda ones: [*ones[: place[-1]], *ones[place[-1] + 1 :]])


def question_at(form: Form | None, place: Place) -> Question:
    return questions.read(_component_at(form, place))


def _component_at(form: Form | None, place: Place) -> Component:
    if (component := dict(questions.each_in(form)).get(place)) is None:
        raise InvalidInput(_("That question is not in the form."))
    return component


def _editing(
    form: Form | None, holder: Place, edit: Callable[[list[Component]], list[Component]]
) -> Form:
    """Replace the form's own components, or the columns of the list at `holder`."""
    components = questions.components_of(form)
    if holder:
        old = components[holder[0]]
        components[holder[0]] = old | {"components": edit(questions.components_of(old))}
    return (form or forms.EMPTY) | {"components": components if holder else edit(components)}


def _new(kind: Kind, label: str, siblings: list[Component], taken: Collection[str]) -> Component:
    words = label
    if _has_a_secret_word(label) and not _SECRET_WORDS.search(label):
        words = _EVERYDAY_WORDS.sub("", label)
    # A long question is cut short for its key, which must not lose the word that marks a secret.
    while _has_a_secret_word(words) and not is_secret(keys.key_for(words)) and " " in words:
        words = words.partition(" ")[2]
    key = keys.key_for(words, {*taken, *(questions.read(one).key for one in siblings)})
    _check(question := Question(key, kind, label), is_a_column=False)
    return questions.written(question)


def _has_a_secret_word(label: str) -> bool:
    return is_secret(slugify(label, allow_unicode=True).replace("-", "_"))


def _check(question: Question, *, is_a_column: bool) -> None:
    if question.kind not in questions.KINDS or (is_a_column and question.kind == "list"):
        raise InvalidInput(_("There is no such kind of question."))
    if not question.label.strip():
        raise InvalidInput(_("Type the question first."))
    if question.least is not None and question.most is not None and question.least > question.most:
        raise InvalidInput(_("The lower limit is above the upper one, so no answer would do."))
    labels = [option.label for option in question.options]
    if question.kind == "choice" and len(set(labels)) < len(labels):
        raise InvalidInput(_("Two options have the same name."))
