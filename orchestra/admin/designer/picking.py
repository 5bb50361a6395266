"""Picking people in a panel: a ticked box for each who is chosen, and a list to add one from."""

from typing import Any

from django import forms
from django.contrib.auth import get_user_model
from django.core.exceptions import ValidationError
from django.utils.translation import gettext as _

from orchestra.admin.designer.panels import AT_ONCE, Panel, Section, Words, select
from orchestra.designs import blueprint as parts
from orchestra.designs.blueprint import People
from orchestra.designs.roster import MAX_LISTED, has_every_word, told_apart
from orchestra.designs.wording import Wording


def add_picker(panel: Panel, section: Section, name: str, label: str) -> None:
    """Add the inputs for one of a node's settings that holds `People`."""
    who: People = getattr(panel.node, name)
    chosen = list(Wording(panel.setting).each_of(panel.node, who))
    boxes = forms.MultipleChoiceField(
        label=label,
        choices=chosen,
        required=False,
        widget=forms.CheckboxSelectMultiple(AT_ONCE),
    )
    kept = panel.input(name, boxes, [value for value, _words in chosen])
    section.row(kept if chosen else Words(label, "heading"))
    users = _users(panel)
    listed = users if len(users) <= MAX_LISTED else []
    offered = [
        (title, [choice for choice in choices if choice[0] not in dict(chosen)])
        for title, choices in _offers(panel, listed, name)
    ]
    prompt = _("Add someone else…") if chosen else _("Choose…")
    choices = [("", prompt), *(group for group in offered if group[1])]
    adder = select(_("Add to “%s”") % label, choices, saves=True, required=False)
    added = [panel.input(f"{name}_add", adder, "", hides_label=True)]
    if len(users) > MAX_LISTED:
        added.append(panel.input(f"{name}_find", _FindUser(panel.setting.directory.users), ""))
    for one in added if panel.editing.may_edit else ():
        section.row(one)
    panel.on_save_set(name, lambda: _as_people([*kept.value, *(one.value for one in added)]))


def _users(panel: Panel) -> list[Any]:
    if "users" not in panel.cache:
        users = panel.setting.directory.users[: MAX_LISTED + 1]
        panel.cache["users"] = list(users) if panel.editing.may_edit else []
    return panel.cache["users"]  # type: ignore[no-any-return]


def _offers(panel: Panel, users: list[Any], name: str) -> list[tuple[str, list[tuple[str, str]]]]:
    """List under headings all who can be picked. A group is not offered for exclusion."""
    setting, node = panel.setting, panel.node
    earlier = setting.shape.before(node.id) - {node.id}
    fields = setting.fields.at(node).values()
    types = ("person",) if name == "excluded" else ("person", "group")
    of_the_request = People.model_construct(
        requester=name == "excluded" or getattr(node, "need", "one") == "one",
        functions=tuple(setting.toolbox._people),
        fields=tuple(field.path for field in fields if field.type in types),
        answerers=tuple(
            one.id
            for one in setting.shape.in_order
            if one.id in earlier and isinstance(one, parts.ForPeople)
        ),
    )
    groups = () if name == "excluded" else tuple(setting.directory.groups)
    words = Wording(setting)
    named = [(f"users:{user.pk}", told_apart(user)) for user in users]
    return [
        (_("By the request"), list(words.each_of(node, of_the_request))),
        (_("Groups"), list(words.each_of(node, People.model_construct(groups=groups)))),
        (_("People"), sorted(named, key=lambda choice: choice[1].casefold())),
    ]


def _as_people(values: list[str]) -> People:
    """Read the values of the picker's inputs, such as "groups:Legal"."""
    lists: dict[str, list[str]] = {}
    for sort, _colon, name in (value.partition(":") for value in dict.fromkeys(values) if value):
        lists.setdefault(sort, []).append(name)
    return People.checked(requester=bool(lists.pop("requester", False)), **lists)


class _FindUser(forms.CharField):
    """Cleans a login, or words of a name that only one user has, to the picker's value for them."""

    def __init__(self, users: Any) -> None:
        label = _("Or find a person by name or login")
        super().__init__(label=label, max_length=200, required=False)
        self._users = users

    def clean(self, value: Any) -> str:
        if not (typed := super().clean(value)):
            return ""
        login = get_user_model().USERNAME_FIELD
        found = list(self._users.filter(**{f"{login}__iexact": typed})[:2])
        if len(found) != 1:
            found = list(self._users.filter(has_every_word(typed))[:6])
        if not found:
            raise ValidationError(_("Nobody has that name."))
        if len(found) > 1:
            names = ", ".join(map(told_apart, found))
            raise ValidationError(_("That fits several people. Type the login of one: %s.") % names)
        return f"users:{found[0].pk}"
