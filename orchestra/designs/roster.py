"""The users whom a form's question for a person offers, accepts and names."""

from functools import cached_property
from typing import Any

from django.contrib.auth import get_user_model
from django.db.models import Q
from django.utils.translation import gettext as _

from orchestra.designs.people import can_list_members, users_of
from orchestra.formats.forms.people import Choice
from orchestra.models import eligibility
from orchestra.store.database import alias
from orchestra.words import name_of

MAX_LISTED = 200  # With more users than this, one is found by typing.
MAX_FOUND = 8
MAX_WORDS = 6
_NAME_FIELDS = ("first_name", "last_name", "name", "email")


class Roster:
    """One tenant's active users, for one form. A key is a user's primary key, as text."""

    def __init__(self, tenant: str) -> None:
        self._tenant = tenant
        self._looked_up: dict[str, Any] = {}

    @cached_property
    def everyone(self) -> list[Choice] | None:
        users = list(users_of(self._tenant).order_by()[: MAX_LISTED + 1])
        if len(users) > MAX_LISTED:
            return None
        self._looked_up |= {str(user.pk): user for user in users}
        return sorted(map(_as_a_choice, users), key=lambda choice: choice[1].casefold())

    def matching(self, typed: str) -> list[Choice]:
        """Offer whoever has this login, and then a few who have all these words in their names."""
        login = get_user_model().USERNAME_FIELD
        users = users_of(self._tenant).order_by(login)
        exact = users.filter(**{f"{login}__iexact": typed})[:MAX_FOUND]
        similar = users.filter(has_every_word(typed))[:MAX_FOUND]
        return list(dict.fromkeys(map(_as_a_choice, [*exact, *similar])))

    def choice_for(self, key: str) -> Choice | None:
        user = self._active(key)
        return user and _as_a_choice(user)

    def name_for(self, key: str) -> str:
        """Name a user who may have left since. One of another tenant is never named."""
        user = self._active(key)
        if user is None and (pk := eligibility.key_from(key)) is not None:
            is_known = can_list_members() and eligibility.was_ever_in(alias(), self._tenant, pk)
            users = get_user_model()._base_manager.using(alias()).filter(pk=pk)
            user = users.first() if is_known else None
        return name_of(user) if user else _("Someone who has left")

    def _active(self, key: str) -> Any:
        if key not in self._looked_up:
            users = users_of(self._tenant).filter(pk__in=eligibility.keys_from([key]))
            self._looked_up[key] = users.first()
        return self._looked_up[key]


def told_apart(user: Any) -> str:
    """Name a user with their login too, since two people may have the same name."""
    name, login = name_of(user), str(user.get_username())
    return name if name == login else f"{name} ({login})"


def has_every_word(typed: str) -> Q:
    """Match the users who have each word in their login, their names or their address."""
    fields = [get_user_model().USERNAME_FIELD, *filter(eligibility.users_have, _NAME_FIELDS)]
    words = (
        Q(*(Q(**{f"{field}__icontains": word}) for field in fields), _connector=Q.OR)
        for word in typed.split()[:MAX_WORDS]
    )
    return Q(*words)


def _as_a_choice(user: Any) -> Choice:
    return str(user.pk), told_apart(user)
