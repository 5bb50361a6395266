"""The demo's users. No password is stored, so they can log in under the demo's settings alone."""

from typing import Any

from django.conf import settings
from django.contrib.auth.backends import ModelBackend
from django.contrib.auth.hashers import make_password
from django.contrib.auth.models import Group, User
from django.utils.crypto import constant_time_compare

GROUPS = {"demo-operator": [], "demo-employee": [], "demo-manager": ["managers"]}
GROUPS |= {f"demo-director-{number}": ["directors"] for number in (1, 2, 3)}


def password() -> str:
    return str(getattr(settings, "DEMO_PASSWORD"))  # noqa: B009


def seed() -> None:
    for name, groups in GROUPS.items():
        operator = name == "demo-operator"
        fields = {"password": make_password(None), "is_staff": operator, "is_superuser": operator}
        fields["email"] = f"{name}@example.com"
        user, _ = User.objects.get_or_create(username=name, defaults=fields)
        user.groups.add(*(Group.objects.get_or_create(name=group)[0] for group in groups))


def get(role: str) -> User:
    return User.objects.get(username=f"demo-{role}")


class DemoBackend(ModelBackend):
    def authenticate(self, request: Any, username: Any = None, *args: Any, **given: Any) -> Any:
        if username in GROUPS and constant_time_compare(given.get("password", ""), password()):
            return User.objects.filter(username=username, is_active=True).first()
        return super().authenticate(request, username, *args, **given)
