"""Showing, in a site's own list of subjects, how far each has come."""

from typing import Any, TypeVar

from django.contrib.contenttypes.models import ContentType
from django.db.models import F, Model, OuterRef, Q, QuerySet, Subquery
from django.db.models.functions import Coalesce

from orchestra.core.kernel.vocabulary import Role
from orchestra.definition.workflow import Workflow
from orchestra.exceptions import InvalidInput
from orchestra.models import Instance, Token
from orchestra.models.fields import ExactField, converts_its_values
from orchestra.models.instance import models_of_one_row
from orchestra.reading.narration import places
from orchestra.store.database import alias
from orchestra.store.sql import vendors

Subjects = TypeVar("Subjects", bound=QuerySet[Any, Any])


def with_stage(queryset: Subjects, workflow: Workflow[Any] | str | None = None) -> Subjects:
    """Annotate each subject with the `workflow_status` and `workflow_node` of its latest instance.

    The node is where the instance waits, or the end that it reached. Both are null for a subject
    with no instance.
    """
    meta = queryset.model._meta.concrete_model._meta
    kinds = [_is_about(model) for model in models_of_one_row(meta.model) if not model._meta.proxy]
    if converts_its_values(meta.pk):
        name = type(meta.pk).__name__
        raise InvalidInput(
            f"with_stage cannot spell the keys of {meta.label} in SQL, since {name} converts them."
            " Use {% progress_of %}."
        )
    key = vendors.key_as_text(alias(), meta.pk, OuterRef("pk"))
    instances = Instance.objects.filter(Q(*kinds, _connector=Q.OR), subject_id=key)
    if workflow is None:
        # A child that is about its parent's subject is a part of the parent's progress.
        same_subject = Q(parent__subject_type=F("subject_type"), parent__subject_id=F("subject_id"))
        instances = instances.filter(Q(parent=None) | ~same_subject)
    else:
        instances = instances.filter(workflow=getattr(workflow, "name", workflow))
    latest = instances.order_by("-created_at", "-pk")
    node = Coalesce(_waiting_node(), "end_node", output_field=ExactField())
    return queryset.annotate(
        workflow_status=Subquery(latest.values("status")[:1]),
        workflow_node=Subquery(latest.annotate(node=node).values("node")[:1]),
    )


def _is_about(model: type[Model]) -> Q:
    """Match the instances about a model, by a subquery, so that building it makes no query."""
    names = {"app_label": model._meta.app_label, "model": model._meta.model_name}
    return Q(subject_type=Subquery(ContentType.objects.filter(**names).values("pk")[:1]))


def _waiting_node() -> Subquery:
    """Return a subquery for the node at which the outer query's instance waits."""
    tokens = Token.objects.live().filter(instance=OuterRef("pk"))
    tokens = tokens.exclude(role__in=[Role.WATCHER, Role.ABANDONED])
    return Subquery(tokens.order_by(places.rank_in_sql(), "pk").values("node")[:1])
