from pathlib import Path

from django.contrib.auth import get_user_model
from django.utils.text import slugify

from orchestra import Context, Workflow
from project.onboarding.forms import FirstWeekForm

User = get_user_model()
flow = Workflow.from_bpmn(Path(__file__).with_name("onboarding.bpmn"))
flow.handler("plan_week", role="form")(FirstWeekForm)


@flow.handler("create_account")
def create_account(ctx: Context) -> dict[str, object]:
    login = slugify(ctx.variables["name"])
    User.objects.get_or_create(**{User.USERNAME_FIELD: login})
    return {"login": login}


@flow.handler("close_account")
def close_account(ctx: Context) -> None:
    User.objects.filter(**{User.USERNAME_FIELD: ctx.variables["login"]}).update(is_active=False)


@flow.handler("order_laptop", background=True)
def order_laptop(ctx: Context) -> dict[str, object]:
    return {"laptop": f"LT-{ctx.idempotency_key[-10:]}"}
