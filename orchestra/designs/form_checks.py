"""What is wrong with a node's form. An imported form is an author's input too.

A form runs with all of a request's variables at hand. So it may compute nothing but whether a
question is shown, that only from the design's fields, and it may set only plain names.
"""

from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple

from django.utils.translation import gettext as _

from orchestra.core.expressions import feel
from orchestra.core.expressions.feel import nodes as feel_nodes
from orchestra.core.values.masking import is_secret
from orchestra.core.values.mistakes import Mistake
from orchestra.designs import conditions, forms, keys, people, questions, values, visibility
from orchestra.designs.blueprint import Node
from orchestra.designs.questions import Component, Place, Question
from orchestra.designs.setting import Setting
from orchestra.designs.values import Field

# What an imported form may have besides the kinds that the builder offers.
_OTHER_INPUTS = ("checkbox", "checklist", "taglist", "datetime")
_VIEWS = ("text", "separator", "spacer", "button")
_NEVER_EVALUATED = ("conditional", "properties", "values", "components")
_FROM_VARIABLES = ("valuesKey", "valuesExpression")


class FormProblem(NamedTuple):
    place: Place  # Empty for a problem of the whole form.
    text: str
    is_error: bool = True


def of(setting: Setting, node: Node) -> Iterator[FormProblem]:
    if not (form := getattr(node, "form", None)):
        return
    file = forms.read(form)
    yield from (FormProblem((), text) for text in file.problems)
    if "components" not in form or "editorJson" in form:
        yield FormProblem((), _("The form is not a Camunda Form."))
    if file.problems:
        return
    yield from (FormProblem((), text, is_error=False) for text in file.warnings)
    placed = [(place, one, questions.read(one)) for place, one in questions.each_in(form)]
    uses = Counter((place[:-1], question.key) for place, _component, question in placed)
    for place, component, question in placed:
        texts = [*_of_a_component(place, component, question)]
        if component.get("type") not in _VIEWS:
            texts += _of_a_key(setting, place, question, uses[place[:-1], question.key])
        if questions.hide_of(component):
            texts += _of_a_condition(component, question, testable(setting, node, place))
        yield from (FormProblem(place, text % {"question": question.label}) for text in texts)
        if is_secret(question.key):
            text = _(
                "“%s” seems to ask for a secret, so nobody is shown its answer. "
                "If it is no secret, remove it, add it in other words, and then reword it."
            )
            yield FormProblem(place, text % question.label, is_error=False)


def testable(setting: Setting, node: Node, place: Place) -> dict[str, Field]:
    """Return by path the fields on which a question may depend: any that is asked for before it."""
    form = getattr(node, "form", None)
    components = questions.components_of(form)
    found = list(forms.fields_of({"components": components[: place[0]]}))
    if len(place) > 1:
        columns = questions.components_of(components[place[0]])[: place[1]]
        in_the_row = forms.fields_of({"components": columns})
        found[:0] = [one._replace(path=f"{visibility.ROW}.{one.path}") for one in in_the_row]
    if node.kind != "start":
        own = {field.path for field in forms.fields_of(form)}
        earlier = setting.fields.at(node).values()
        # A form reads variables, and not its subject.
        found += [one for one in earlier if one.path not in own and one.path[:6] != "facts."]
    return {field.path: field for field in found}


def _of_a_component(place: Place, component: Component, question: Question) -> Iterator[str]:
    is_known = question.kind != "other" or component.get("type") in (*_OTHER_INPUTS, *_VIEWS)
    if not is_known or (question.kind == "list" and len(place) > 1):
        yield _("“%(question)s” is of a kind that a design’s form cannot have. Remove it.")
    if question.kind == "list" and component.get("isRepeating") not in (None, True):
        yield _("“%(question)s” is of a kind that a design’s form cannot have. Remove it.")
    settings = [value for name, value in component.items() if name not in _NEVER_EVALUATED]
    if _computes(settings) or any(map(component.get, _FROM_VARIABLES)):
        yield _("“%(question)s” has an expression, which a design’s form cannot have.")
    if question.kind == "choice" and not question.options:
        yield _("Give “%(question)s” some options to choose from.")
    if question.kind == "list" and not questions.components_of(component):
        yield _("Give “%(question)s” some columns.")
    if question.kind == "person" and not people.can_list_members():
        yield _("“%(question)s” can offer nobody: the site cannot tell who is in a tenant.")


def _computes(setting: Any) -> bool:
    if isinstance(setting, dict | list):
        return any(map(_computes, setting.values() if isinstance(setting, dict) else setting))
    is_text = isinstance(setting, str) and questions.plain(setting) == setting
    return is_text and questions.is_evaluated(setting.lstrip())


def _of_a_key(setting: Setting, place: Place, question: Question, uses: int) -> Iterator[str]:
    key = question.key
    facts = setting.toolbox._facts
    # A repeated step's results are kept under the step's id.
    taken = (keys.RESERVED, facts.declared, facts.form_fields, setting.blueprint.by_id)
    is_taken = any(key in names for names in taken)
    if not key.isidentifier() or key.startswith("_") or (is_taken and len(place) == 1):
        yield _("“%(question)s” has a name that cannot be used.")
    elif uses > 1:
        yield _("“%(question)s” has the same name as another question.")


def _of_a_condition(
    component: Component, question: Question, fields: dict[str, Field]
) -> Iterator[str]:
    gone = _("“%(question)s” depends on an answer that is not asked for before it.")
    if not question.shown_if.rows:
        try:
            names = _names_in(questions.hide_of(component) or "")
        except Mistake:
            yield _("The condition of “%(question)s” cannot be read.")
        else:
            yield from [gone] if names - {path.partition(".")[0] for path in fields} else ()
    for row in question.shown_if.rows:
        if (field := fields.get(row.field)) is None:
            yield gone
        elif field.type != row.type or not conditions.suits(row.type, row.comparison):
            yield _("“%(question)s” depends on an answer that is now of another kind.")
        elif not conditions.takes_a_value(row.comparison):
            continue
        elif values.parsed(row.type, row.value) is None:
            yield _("Give the value for which “%(question)s” is shown.")
        elif field.choices and row.value not in dict(field.choices):
            yield _("“%(question)s” depends on an option that has been removed.")


def _names_in(source: str) -> set[str]:
    """Return every name that a FEEL expression has, other than of a function that it calls."""
    parts = list(feel.parse(source.strip().removeprefix("=")).tree.walk())
    called = {id(part.function) for part in parts if isinstance(part, feel_nodes.Call)}
    names = (part for part in parts if isinstance(part, feel_nodes.Name))
    return {name.name for name in names if id(name) not in called}
