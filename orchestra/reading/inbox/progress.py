"""Where the instances about some subjects stand."""

from collections.abc import Sequence
from typing import Any

from django.db.models import Model

from orchestra import tenancy
from orchestra.models import Instance
from orchestra.models.instance import subject_key, subject_types
from orchestra.reading.narration.places import first_of_each
from orchestra.reading.narration.standing import standings
from orchestra.store.database import alias

MAX_PER_SUBJECT = 20


def of_subjects(request: Any, subjects: Sequence[Model]) -> dict[Model, list[tuple[Instance, str]]]:
    """Map each subject to its newest instances, each with a sentence on where it stands.

    The subjects must all be of one model.
    """
    kinds = subject_types(alias(), subjects[0]._meta.model)
    by_key = {subject_key(subject): subject for subject in subjects}
    visible = tenancy.confine(Instance.objects.using(alias()).all(), request)
    instances = visible.filter(subject_type__in=kinds, subject_id__in=by_key)
    newest = first_of_each(instances, "subject_id", "-pk", MAX_PER_SUBJECT)
    progress: dict[Model, list[tuple[Instance, str]]] = {subject: [] for subject in subjects}

    for standing in standings(list(newest), viewer=None, tenant=None):
        instance = standing.instance
        progress[by_key[instance.subject_id]].append((instance, standing.sentence))
    return progress
