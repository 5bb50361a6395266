"""A site whose users' last names are their tenants, and a design that each tenant can have."""

from django.contrib.auth import get_user_model

from orchestra import Toolbox
from tests.designs.helpers import MANAGERS, Sketch, form, question
from tests.factories import UserFactory


def tenant_of(request):
    return getattr(request.user, "last_name", "") or None


def users_of(tenant):
    return get_user_model().objects.filter(last_name=tenant)


SETTINGS = {"TENANT_RESOLVER": tenant_of, "TENANT_USERS": users_of}


class Site:
    def __init__(self):
        self.tools = Toolbox("tools", groups=["managers"], calls=["check"])
        self.managers = {
            tenant: UserFactory(last_name=tenant, groups=["managers"])
            for tenant in ("acme", "globex")
        }

    def sketch(self, tenant, word, name="leave"):
        """Sketch a design of one task, whose labels and fields all have a word in them."""
        sketch = Sketch(name, tenant, self.tools, f"Leave {word}").ask(question(f"why_{word}"))
        asked = form(question(f"note_{word}"))
        return sketch.add("task", label=f"Check {word}", people=MANAGERS, form=asked)

    def publish(self, tenant, word, name="leave"):
        return self.sketch(tenant, word, name).publish()


def staff(tenant):
    return UserFactory(last_name=tenant, is_staff=True, is_superuser=True)
