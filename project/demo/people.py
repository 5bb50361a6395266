"""The demo's users. No password is stored, so they can log in under the demo's settings alone."""

from typing import Any

from django.conf import settings
from django.contrib.auth.backends import ModelBackend
from django.contrib.auth.hashers import make_password
from django.contrib.auth.models import Group, Permission, User
from django.utils.crypto import constant_time_compare

from project.purchasing.models import Employee

# Each is known by their job. After that come their groups, and their manager.
COMPANY: dict[str, tuple[str, list[str], str]] = {
    "operator": ("Site Operator", [], ""),
    "director-1": ("Managing Director", ["staff", "directors"], ""),
    "director-2": ("Technical Director", ["staff", "directors"], "director-1"),
    "director-3": ("Sales Director", ["staff", "directors"], "director-1"),
    "finance": ("Head of Finance", ["staff", "finance"], "director-1"),
    "manager": ("Engineering Manager", ["staff", "managers"], "director-2"),
    "sales-manager": ("Sales Manager", ["staff", "managers"], "director-3"),
    "employee": ("Backend Engineer", ["staff"], "manager"),
    "designer": ("Product Designer", ["staff"], "manager"),
    "tester": ("Test Engineer", ["staff"], "manager"),
    "support": ("Support Agent", ["staff", "it"], "manager"),
    "seller": ("Account Executive", ["staff"], "sales-manager"),
}
LOGINS = {f"demo-{role}" for role in COMPANY}


def password() -> str:
    return str(getattr(settings, "DEMO_PASSWORD"))  # noqa: B009


def seed() -> None:
    for role, (job, groups, manager) in COMPANY.items():
        fields = {"password": make_password(None), "email": f"demo-{role}@example.com"}
        user, _ = User.objects.get_or_create(username=f"demo-{role}", defaults=fields)
        user.first_name = job
        user.is_superuser = role == "operator"
        user.is_staff = role in ("operator", "finance")
        user.save()
        user.groups.add(*(Group.objects.get_or_create(name=group)[0] for group in groups))
        if manager:
            Employee.objects.get_or_create(user=user, defaults={"manager": get(manager)})
    of_finance = Permission.objects.filter(content_type__app_label="purchasing")
    Group.objects.get(name="finance").permissions.add(*of_finance)


def get(role: str) -> User:
    return User.objects.get(username=f"demo-{role}")


class DemoBackend(ModelBackend):
    def authenticate(self, request: Any, username: Any = None, *args: Any, **given: Any) -> Any:
        if username in LOGINS and constant_time_compare(given.get("password", ""), password()):
            return User.objects.filter(username=username, is_active=True).first()
        return super().authenticate(request, username, *args, **given)
