"""Choosing a user by what the console's lists show of them."""

from typing import Any

from django import forms
from django.contrib.auth import get_user_model
from django.http import HttpRequest
from django.utils.html import format_html, format_html_join
from django.utils.translation import gettext as _

from orchestra import conf, tenancy
from orchestra.admin import finding
from orchestra.models import eligibility
from orchestra.reading.inbox import colleagues
from orchestra.store.database import alias
from orchestra.words import name_of


class UserInput(forms.TextInput):
    """A text input that suggests the users whom the operator may choose."""

    def __init__(self, request: HttpRequest) -> None:
        super().__init__({"list": "orchestra-users", "autocomplete": "off"})
        self._request = request

    def render(self, *arguments: Any, **options: Any) -> Any:
        users = format_html_join("", '<option value="{}">{}</option>', _suggestions(self._request))
        field = super().render(*arguments, **options)
        return format_html('{}<datalist id="orchestra-users">{}</datalist>', field, users)


def _suggestions(request: HttpRequest) -> list[tuple[str, str]]:
    if conf.get("TENANT_RESOLVER") and tenancy.tenant_of(request) != tenancy.ALL:
        return colleagues.suggestions(request)
    users = eligibility.active_users().using(alias()).order_by(get_user_model().USERNAME_FIELD)
    return [(user.get_username(), name_of(user)) for user in users[: colleagues.MAX_SUGGESTED]]


def find(request: HttpRequest, text: str) -> Any:
    """Find an active user of the tenant by login, e-mail address or full name.

    If that is not exactly one user, raise a `ValidationError` that names those who come close.
    """
    try:
        return colleagues.find(request, text)
    except forms.ValidationError:
        users = eligibility.active_users(tenancy.sole_tenant(request)).using(alias())
    matching = users.filter(pk__in=finding.people_matching(text)).order_by("pk")
    close = [
        user
        for user in matching[: colleagues.MAX_SUGGESTED]
        if eligibility.confines_to_tenants() or tenancy.shares_tenant(request, user)
    ]
    exact = [user for user in close if name_of(user).casefold() == text.casefold()]
    if len(exact) == 1:
        return exact[0]
    if not close:
        raise forms.ValidationError(_("No active user has that name."))
    names = ", ".join(f"{name_of(user)} ({user.get_username()})" for user in (exact or close)[:10])
    raise forms.ValidationError(_("Give the login of the one that you mean: %s.") % names)
