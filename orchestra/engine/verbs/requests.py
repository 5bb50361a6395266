"""What the inbox and the API let a person do with a request: send its form, or withdraw it."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from django import forms
from django.core.exceptions import PermissionDenied, ValidationError
from django.db import IntegrityError, transaction

from orchestra.core.kernel.vocabulary import STOPPABLE_INSTANCE
from orchestra.definition.catalogue import catalogue
from orchestra.definition.definitions import Definition
from orchestra.engine import arguments
from orchestra.engine.after_commit import queue
from orchestra.engine.forms import building, masking, task_forms
from orchestra.engine.forms.uploads import Uploads
from orchestra.engine.turn import first, new_instances
from orchestra.engine.verbs.instances import cancel
from orchestra.engine.verbs.starts import started_with
from orchestra.formats.forms import AnalystsForm
from orchestra.models import Event, Instance, Token, eligibility, presentation
from orchestra.models.fields import digest, new_id
from orchestra.models.task import can_have_tasks
from orchestra.store import locks, pauses
from orchestra.store.database import alias, owns_transaction, transact


class Submission(NamedTuple):
    instance: Instance
    is_new: bool  # If not, this rendering of the form had been sent before.
    is_the_same: bool  # The earlier submission had the same answers.


class SentBefore(Exception):
    """Another transaction has started an instance from the same rendering of the form."""


def startable_by(user: Any, tenant: str) -> list[Definition]:
    """List the workflows whose start form the user may send."""
    offered = [found for found in catalogue.all(tenant) if found.requests.start_form is not None]
    if not offered or not can_have_tasks(user):
        return []
    members = eligibility.active_users(tenant).using(alias())
    if eligibility.confines_to_tenants() and not members.filter(pk=user.pk).exists():
        return []
    groups = eligibility.group_names(alias(), user)
    return [
        found
        for found in offered
        if found.requests.starter_groups is None or found.requests.starter_groups & groups
    ]


def start_form(
    definition: Definition, user: Any, tenant: str | None = None, **arguments: Any
) -> Any:
    """Build a workflow's start form for a user of a tenant, with its secrets masked."""
    attributes = {"task": None, "outcome": None, "user": user}
    if issubclass(definition.requests.start_form, AnalystsForm):
        attributes["tenant"] = tenant
    form = building.build(definition.requests.start_form, attributes, **arguments)
    return masking.protect(form, {})


def send_form(
    definition: Definition,
    user: Any,
    tenant: str,
    data: Mapping[str, Any],
    files: Mapping[str, Any] | None,
    once: str,
) -> Submission:
    """Validate a start form, save its subject and start an instance, all or nothing.

    `once` tells one rendering of the form from another. Each starts one instance at most.
    """
    using = alias()
    owned = owns_transaction(using)
    who = arguments.author(user)
    key = f"form:{digest(str(user.pk), once)}" if once else ""
    uploads = Uploads(new_id(), files)
    fingerprint = task_forms.fingerprint(data, uploads.given)

    def save_and_start() -> first.Started:
        locks.begin(using)
        # `SentBefore` rolls the transaction back. The handler below returns the earlier instance.
        if started_with(definition.name, tenant, key):
            raise SentBefore
        pauses.check_start(using, definition.name)  # Before the form saves anything.
        transaction.on_commit(uploads.keep, using=using)
        form = start_form(definition, user, tenant, data=data, files=uploads.fresh())
        variables, answers = task_forms.save(form, uploads, as_edits=False)
        subject = form.instance if isinstance(form, forms.BaseModelForm) else None
        fields = new_instances.subject_fields(using, definition, subject)
        fields |= {"variables": variables, "tenant": tenant, "idempotency_key": key}
        start = first.StartArguments(who, new_instances.time_limits(definition), fields)
        about = {"answers": answers, "form": fingerprint}
        started = first.begin(using, definition, start, owned=owned, form=about)
        if started.result is None:
            raise SentBefore  # The subject that was just saved is rolled back.
        uploads.record(using, started.instance.pk)
        return started

    try:
        with uploads:
            instance, result = transact(using, save_and_start)
    except (SentBefore, IntegrityError, ValidationError):
        # The last two are what a unique field of the subject makes of a double click.
        if (earlier := started_with(definition.name, tenant, key)) is None:
            raise
        began = Event.objects.using(using).filter(instance=earlier, kind="started").get()
        return Submission(earlier, is_new=False, is_the_same=began.data.get("form") == fingerprint)
    assert result
    queue.follow(result)
    return Submission(instance, is_new=True, is_the_same=True)


def may_withdraw(request: Instance, user: Any) -> bool:
    """Say whether the user could withdraw a root instance now."""
    if not _offers_withdrawal(request, user) or request.status not in STOPPABLE_INSTANCE:
        return False
    nodes = _withdrawable_at(request)
    if nodes is None:
        return True
    tokens = Token.objects.using(alias()).live().filter(instance=request.pk, node__in=nodes)
    return tokens.exclude(role="watcher").exists()


def withdraw(request: Instance, user: Any, reason: str) -> None:
    """Cancel a request for the user who started it, if its workflow allows that at this stage."""
    if not _offers_withdrawal(request, user):
        raise PermissionDenied("Only its starter may withdraw a request, if its workflow allows.")
    nodes = _withdrawable_at(request)
    cancel(request, only_at=nodes, by=user, reason=reason)


def _offers_withdrawal(request: Instance, user: Any) -> bool:
    """Say whether the user started this root instance, and its workflow allows withdrawal."""
    definition = catalogue.for_instance(request)
    if definition is None or request.parent_id or request.started_by_id != user.pk:
        return False
    return bool(definition.requests.withdrawable)


def _withdrawable_at(request: Instance) -> list[str] | None:
    definition = catalogue.for_instance(request)
    assert definition
    return presentation.withdrawable_at(definition)
