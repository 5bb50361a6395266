"""A field for a person, which only a designed form has. Its value is a user's key, as text.

A form is also made for each row of a list and in each turn, so making this field reads no user.
"""

from collections.abc import Mapping
from typing import Any, Protocol

from django import forms
from django.core.exceptions import ValidationError
from django.utils.translation import gettext as _

from orchestra.core.values import storable_text

Choice = tuple[str, str]  # A user's key and name.
FIND = "_find-"  # Before a field's name, the name of the box in which a person is searched for.
MAX_SEARCH = 100


class Roster(Protocol):
    """The users who can be chosen."""

    @property
    def everyone(self) -> list[Choice] | None:
        """All of them, or None if they are too many to list."""

    def matching(self, typed: str) -> list[Choice]: ...

    def choice_for(self, key: str) -> Choice | None: ...

    def name_for(self, key: str) -> str: ...


def search_in(posted: Mapping[str, Any], name: str) -> str:
    return storable_text(str(posted.get(FIND + name, "")), MAX_SEARCH).strip()


class PersonField(forms.CharField):
    widget: Any = forms.Select

    def __init__(self, roster: Roster, search: str) -> None:
        super().__init__(required=False)
        self.roster = roster
        self.search = search

    def clean(self, value: Any) -> str:
        if self.disabled:
            return str(value or "")
        if self.search and not value:
            message = _("Choose one of the people who were found, or empty the search.")
            raise ValidationError(message, code="unchosen")
        key: str = super().clean(value)
        if key and self.roster.choice_for(key) is None:
            raise ValidationError(_("That person cannot be chosen here."), code="invalid_choice")
        return key

    def offer(self, key: Any) -> list[Choice]:
        """Give the widget its choices for a page, and return them. `key` is the present value.

        Where there are too many users to list, those are who is chosen and who has been found.
        """
        if (everyone := self.roster.everyone) is not None:
            self.widget.choices = [("", "—"), *everyone]
            return everyone
        chosen = self.roster.choice_for(str(key)) if key else None
        found = self.roster.matching(self.search) if self.search else []
        # Choosing one of those found must not reorder them, as the arrow keys choose each in turn.
        choices = found if not chosen or chosen in found else [chosen, *found]
        nobody = [("", _("Nobody"))] if choices and not self.required else []
        self.widget = forms.RadioSelect(choices=[*choices, *nobody])
        return choices
