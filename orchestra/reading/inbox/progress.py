"""Where the instances about some subjects stand."""

from collections.abc import Sequence
from typing import Any

from django.contrib.contenttypes.models import ContentType
from django.db.models import Model

from orchestra import tenancy
from orchestra.models import Instance
from orchestra.models.instance import subject_key
from orchestra.reading.narration.standing import first_of_each, standings
from orchestra.store.database import alias

MOST = 20  # For each subject.


def of_subjects(request: Any, subjects: Sequence[Model]) -> dict[Model, list[tuple[Instance, str]]]:
    """Give, for subjects of one model, their newest instances, each with a sentence."""
    kind = ContentType.objects.db_manager(alias()).get_for_model(subjects[0])
    by_key = {subject_key(subject): subject for subject in subjects}
    about = Instance.objects.using(alias()).filter(subject_type=kind, subject_id__in=by_key)
    newest = first_of_each(tenancy.confine(about, request), "subject_id", "-pk", MOST)
    found: dict[Model, list[tuple[Instance, str]]] = {subject: [] for subject in subjects}

    for standing in standings(list(newest), viewer=None, tenant=None):
        found[by_key[standing.instance.subject_id]].append((standing.instance, standing.sentence))
    return found
