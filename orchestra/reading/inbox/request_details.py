"""What a participant may read of a request: its details, its story and its files.

A request's details are its facts, which by default are the fields of its start form, with their
current values. Its story is its history as participants are told it.
"""

from contextlib import suppress
from pathlib import PurePosixPath
from typing import Any

from django import forms
from django.db.models.fields.files import FieldFile
from django.http import FileResponse, Http404

from orchestra.core.kernel.faults import Fault
from orchestra.core.values.facts import masked_fact, merged, readable_values
from orchestra.definition.catalogue import catalogue
from orchestra.definition.facts import follow
from orchestra.engine.facts.showing import Showing, facts_of, options_of
from orchestra.engine.forms import answers
from orchestra.engine.verbs import requests
from orchestra.formats.forms import AnalystsForm
from orchestra.formats.forms.conversions import as_list, value_at
from orchestra.models import Instance, Task
from orchestra.reading.inbox import downloads
from orchestra.reading.inbox.archives import visible_requests
from orchestra.reading.narration import story, subjects
from orchestra.reading.narration.answers import Answer, Attachment, of_facts, public, worded
from orchestra.store import branches, participants, uploads
from orchestra.store.database import alias
from orchestra.store.files import Reference

DETAILS = 0  # In a file's URL, this event id means the request's current details.
NO_FILE: Reference = {"name": ""}


def find(request: Any, id: Any) -> Instance:
    """Return the root instance with this id if the user takes part in it, or raise `Http404`."""
    instance = visible_requests(request).select_related("started_by").filter(pk=id).first()
    if instance is None or not participants.includes(instance, request.user):
        raise Http404
    subjects.load_titles([instance])
    return instance


def details_of(instance: Instance, user: Any, task: Task | None = None) -> list[Answer]:
    """Return the present facts of a request and of a task's instance, with links to files.

    With a `task`, the values are those that the task's branch reads, since whoever answers the task
    decides on those values.
    """
    own = _own_values(instance, task) if task else {}
    shown = []
    number = 0
    for answer in _details(instance, user, own):
        files = []
        for file in answer.get("files", ()):
            # A branch's own file gets no link, since `download` is told of no task, and would serve
            # the request's file in its place.
            is_the_requests = answer["variable"] not in own
            if is_the_requests and _gets_a_link(instance, user, file, answer["variable"]):
                files.append(Attachment(PurePosixPath(file["name"]).name, DETAILS, number))
            # A file with no link is counted too, since `download` numbers all the files.
            number += 1
        shown.append(worded(answer, files))
    if task and task.instance_id != instance.pk and options_of(task.instance):
        variables = branches.variables_at(alias(), [task.token])[task.token_id]
        with suppress(Fault):  # The task cannot be answered, which its page will say.
            shown += [a for a in of_facts(facts_of(task.instance, variables)) if a not in shown]
    return shown


def values_of_facts(task: Task, user: Any) -> dict[str, Any]:
    """Return a task's present facts by name, as far as the user may read them."""
    instance = task.instance
    facts = merged(*Showing([task]).facts(task).values())
    if not facts or not participants.includes(
        instance.root if instance.parent_id else instance, user
    ):
        return {}
    return readable_values(facts)


def _own_values(instance: Instance, task: Task) -> dict[str, Any]:
    """Return the variables whose values in a task's branch differ from the request's."""
    # With no branch variables, and no item or handler around it, a token reads the instance's.
    if task.instance_id != instance.pk or not (task.token.locals or task.token._notes.owner_ids):
        return {}
    shared = _variables(instance)
    read = branches.variables_at(alias(), [task.token])[task.token_id]
    return {name: read[name] for name in shared if name in read and read[name] != shared[name]}


def _gets_a_link(instance: Instance, user: Any, file: Reference, variable: str) -> bool:
    """Say whether to link to a file among a request's details: normally, if the user may read it.

    A request that took over from an earlier instance can have any number of predecessors, which are
    slow to search. Its files always get a link, and only the download checks the right to read
    them.
    """
    has_earlier_runs = instance.predecessor_id is not None
    return has_earlier_runs or downloads.may_read(instance, user, file, {variable})


def _details(instance: Instance, user: Any, own: dict[str, Any]) -> list[answers.Answer]:
    """Return the facts that participants see. `own` holds a task's branch values."""
    if (options := options_of(instance)) is None:
        return []
    if options.come_from_the_form:
        return public(_of_the_start_form(instance, user, own), instance)
    variables = _variables(instance) | own
    try:
        facts = [masked_fact(fact) for fact in public(facts_of(instance, variables))]
    except Fault:
        return []
    shown = [fact for fact in facts if fact["value"] not in (None, "", [])]
    return [_with_files(instance, dict(fact), variables) for fact in shown]


def _with_files(
    instance: Instance, fact: answers.Answer, variables: dict[str, Any]
) -> answers.Answer:
    """If a fact is a file that is no secret, give it the references that a download needs."""
    name = fact["name"]
    if not (fact.get("is_a_file") and "text" in fact):
        return fact
    options = options_of(instance)
    assert options
    if not options.path_of(name):
        # A column of a list's row has a name such as "lines.0.receipt".
        path = tuple(int(part) if part.isdigit() else part for part in name.split("."))
        stored = variables[name] if name in variables else value_at(variables, path)
        references = [{"name": one} for one in as_list(stored)]
        name = name.partition(".")[0]
    elif isinstance(file := follow(instance.subject, name), FieldFile):
        references = [
            {"name": file.name, "field": f"{file.instance._meta.label}.{file.field.name}"}
        ]
    else:
        return fact
    return {"label": fact["label"], "value": "", "variable": name, "files": references}


def _of_the_start_form(instance: Instance, user: Any, own: dict[str, Any]) -> list[answers.Answer]:
    """Fill the start form from the subject or the variables, and return its answers.

    `own` holds a task's branch values, which override the instance's variables. In a model form, a
    field that is kept as a variable is left blank if it may have been set by a task whose answers
    the user may not see.
    """
    definition = catalogue.for_instance(instance)
    form_class = definition.requests.start_form if definition else None
    if definition is None or form_class is None:
        return []
    starter = instance.started_by or user
    if not issubclass(form_class, forms.BaseModelForm):
        current = _variables(instance) | own
        start = {"variables" if issubclass(form_class, AnalystsForm) else "initial": current}
        return answers.of_subject(
            requests.start_form(definition, starter, instance.tenant, **start)
        )
    # The subject may have been deleted, or today's form may be for another model.
    if not isinstance(instance.subject, form_class._meta.model._meta.concrete_model):
        return []
    form = requests.start_form(definition, starter, instance.tenant, instance=instance.subject)
    # The answer to a field that the model lacks is kept only as a variable.
    if extra := form.fields.keys() - form.initial.keys():
        variables = _variables(instance) | own
        private = story.private_tasks(instance, user)
        for name in extra & variables.keys():
            may_be_private = private.filter(data__has_key=name).exists()
            form.initial[name] = None if may_be_private else variables[name]
    return answers.of_subject(form)


def _variables(instance: Instance) -> dict[str, Any]:
    """Read an instance's variables, which `find` has deferred."""
    variables: dict[str, Any] = Instance.objects.using(alias()).get(pk=instance.pk).variables
    return variables


def download(instance: Instance, user: Any, event_id: int, number: int) -> FileResponse:
    """Serve the file at index `number` of an event, or of the details, or raise `Http404`."""
    if event_id == DETAILS:
        answered = _details(instance, user, {})
        files = [
            (file, {answer["variable"]}) for answer in answered for file in answer.get("files", ())
        ]
    else:
        files = _files_of_event(instance, user, event_id)
    if number >= len(files) or not downloads.may_read(instance, user, *files[number]):
        raise Http404
    return downloads.as_attachment(files[number][0])


def _files_of_event(instance: Instance, user: Any, id: int) -> list[tuple[Reference, set[str]]]:
    """List an event's files, each with the variables that its task has set to that file."""
    event = story.events_of(instance).filter(pk=id).first()
    if event is None or not story.is_shown(event, user):
        return []
    tasks = Task.objects.using(alias()).filter(pk=event.data.get("task"))
    data = tasks.values_list("data", flat=True).first() or {}
    hidden = story.private_files(instance, event)
    # A private fact's file keeps its place, so that the others keep their numbers.
    files = [NO_FILE if file in hidden else file for file in story.files_of(event)]
    return [(file, uploads.variables_naming(data, file["name"])) for file in files]
