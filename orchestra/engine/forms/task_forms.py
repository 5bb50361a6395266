"""A task's form: making it, and turning what it cleaned into the task's data."""

from collections.abc import Callable, Mapping
from contextlib import ExitStack
from copy import deepcopy
from functools import partial
from typing import Any, NamedTuple

from django import forms
from django.core.exceptions import ValidationError
from django.db import router
from django.db.models import Model
from django.utils.crypto import salted_hmac
from django.utils.datastructures import MultiValueDict

from orchestra import log
from orchestra.core.kernel.faults import Fault
from orchestra.core.kernel.tasks import no_subject
from orchestra.core.kernel.triggers.base import Blocked
from orchestra.core.values import Variables, clean_variables
from orchestra.core.values.masking import has_mask, is_secret, masked_answers, refuse_masks
from orchestra.engine.forms import answers, building, masking, starting_values
from orchestra.engine.forms.building import AnyForm, is_formset
from orchestra.engine.forms.uploads import Uploads, as_lists, refuse_typed_files, storable
from orchestra.exceptions import InvalidInput
from orchestra.formats.forms import AnalystsForm
from orchestra.models import Task
from orchestra.models.secret_items import secret_items
from orchestra.store import branches, locks, versions
from orchestra.store.database import alias

Given = Mapping[str, Any] | None


# What a page posts besides the form's fields. A fingerprint leaves these out.
_NO_ANSWERS = (
    "csrfmiddlewaretoken",
    "outcome",
    "_once",
    "_draft",
    "_then",
    "_comment",
    "_revision",
    "_sender",
)


class Submitted(NamedTuple):
    data: Variables
    answers: list[answers.Answer] | None  # None if there is no form.


def submit(task: Task, data: Any, outcome: str | None, user: Any, uploads: Uploads) -> Submitted:
    """Validate a task's form, and save the subject and any files, under the family's lock.

    The result's `data` is what the task stores and the workflow reads. Its `answers` are the same
    input as labels and display text, which the history keeps for people to read.
    """
    kind = form_class(task)
    takes_rows = kind is not None and issubclass(kind, forms.BaseFormSet)
    if not (data is None or isinstance(data, Mapping) or (takes_rows and isinstance(data, list))):
        raise InvalidInput(f"data must be a dict, not {type(data).__name__}.")
    if kind is None:
        if uploads.given:
            raise InvalidInput(f"The task {task.node!r} has no form, and so takes no files.")
        # With no form, nothing can turn a mask back into the secret for which the mask was shown.
        refuse_masks(stored := clean_variables(data, "data"))
        return Submitted(stored, None)
    form = make(task, {} if data is None else data, uploads.fresh(), outcome, user, lock=True)
    # A model form starts from the subject, and a task that reuses the start form (`corrects`)
    # starts from the variables. The history shows what such a form changed, not every field.
    saved = save(form, uploads, as_edits=isinstance(form, forms.BaseModelForm) or corrects(task))
    return saved._replace(answers=saved.answers and masked_answers(saved.answers, _into(task)))


def save(form: AnyForm, uploads: Uploads, *, as_edits: bool) -> Submitted:
    """Validate a bound form, and save what it edits and any files.

    With `as_edits`, the answers list only the changed fields, each with its old value. A formset
    ignores `as_edits`, and decides that for each row.
    """
    # An `AnalystsForm` was read from a file. It edits no model, and computes its own variables.
    if isinstance(form, AnalystsForm):
        return _save_results(form, uploads, as_edits=as_edits)
    # `_make_formset` has converted a formset's data already.
    if not is_formset(form):
        form.data = building.as_posted(form, form.data)
    with ExitStack() as stack:
        for row in building.rows_of(form):
            stack.enter_context(starting_values.keeping_the_untouched(row))
        building.validate(form)
    for row in building.rows_of(form):
        refuse_typed_files(row)
    # Saving may fail, and the logged error must not quote a secret that was just typed.
    log.hide(*(row.cleaned_data for row in building.rows_of(form)))
    cleaned = _save_rows(form, uploads) if is_formset(form) else _save_fields(form, uploads)
    stored = clean_variables(storable(cleaned, uploads), "data")
    return Submitted(stored, answers.of_form(form, stored, as_edits=as_edits))


def _save_results(form: AnalystsForm, uploads: Uploads, *, as_edits: bool) -> Submitted:
    """Validate a form that was read from a file, and return the variables that it computes."""
    building.validate(form)
    stored = storable(form.cleaned_data, uploads)
    results = clean_variables(form.results(stored), "data")
    return Submitted(results, answers.of_form(form, stored, as_edits=as_edits))


def _save_fields(form: AnyForm, uploads: Uploads) -> dict[str, Any]:
    """Return a valid form's cleaned data. A model form's object and files are saved first."""
    cleaned = dict(form.cleaned_data)
    if isinstance(form, forms.BaseModelForm):
        with uploads.noting_files(form):
            form.save()
        cleaned |= uploads.files_of(form)
    return cleaned


def _save_rows(formset: AnyForm, uploads: Uploads) -> dict[str, Any]:
    """Return a valid formset's rows under its prefix. A model formset is saved first."""
    kept = answers.kept_rows(formset)
    rows = [
        {name: value for name, value in row.cleaned_data.items() if name not in ("DELETE", "ORDER")}
        for row in kept
    ]
    if isinstance(formset, forms.BaseModelFormSet):
        with uploads.noting_files(*kept):
            formset.save()
        for row, form in zip(rows, kept, strict=True):
            row |= uploads.files_of(form) | {formset.model._meta.pk.name: form.instance.pk}
    return {formset.prefix: rows}


def make(
    task: Task,
    data: Any,
    files: Given,
    outcome: str | None,
    user: Any,
    *,
    lock: bool,
    draft: Variables | None = None,
) -> AnyForm | None:
    """Build the task's form, or return None if it has none.

    With no `data` or `files` the form starts from `draft`, or by default from the user's own. With
    `lock`, the subject that it edits is locked.
    """
    if (kind := form_class(task)) is None:
        return None
    attributes = {"task": task, "outcome": outcome, "user": user}
    if issubclass(kind, AnalystsForm):
        # An item of a for-each over a secret list is secret, though its name may not show that.
        attributes["secret_names"] = secret_items(task)
        attributes["tenant"] = task.instance.tenant
    arguments: dict[str, Any] = {}
    if issubclass(kind, forms.BaseModelForm):
        arguments["instance"] = _subject(task, kind._meta.model, lock)
    elif issubclass(kind, forms.BaseInlineFormSet):
        arguments["instance"] = _subject(task, kind.fk.related_model, lock)
    new = partial(building.build, kind, attributes, **arguments)
    draft = draft_of(task, user) if draft is None else draft
    if issubclass(kind, forms.BaseFormSet):
        return starting_values.note_present_values(_make_formset(new, data, files, draft), {})
    if issubclass(kind, AnalystsForm):
        form = new(data=data, files=files, initial=draft, variables=_variables_at(task))
        return masking.protect(form, draft)
    is_plain = not issubclass(kind, forms.BaseModelForm)
    # A task that corrects the request starts from the present answers. A model form has those in
    # its subject, and a plain form needs the variables.
    current = _variables_at(task) if is_plain and corrects(task) else {}
    if data is None and files is None:
        form = building.starting_from(new(data=None, files=None, initial=current | draft), draft)
    else:  # The draft is left out, so that `changed_data` compares with the stored values.
        form = new(data=data, files=files, **({"initial": current} if current else {}))
    return masking.protect(starting_values.note_present_values(form, current), draft)


def _variables_at(task: Task) -> Variables:
    """Return a copy of the variables that the task's branch can read."""
    return deepcopy(branches.variables_at(alias(), [task.token])[task.token_id])


def _make_formset(new: Callable[..., AnyForm], data: Any, files: Given, draft: Any) -> AnyForm:
    """Build a formset from the submitted data, or else from the draft.

    `new` instantiates the formset. A bare `new()` gives an unbound one, from which `rows_as_posted`
    reads the prefix and the stored rows. `drafted` is the draft as POST data. Even a submission
    needs `drafted`, because a submitted mask may stand for a secret that only the draft has.
    """
    try:
        drafted = building.rows_as_posted(new(), draft) if draft else {}
    except (InvalidInput, ValidationError):
        drafted = {}  # It names a row that has gone.
    if data is not None or files is not None:
        formset = new(data=building.rows_as_posted(new(), data or {}), files=files)
        return masking.protect(formset, drafted)
    if not drafted:
        return masking.protect(new(), {})
    # A formset's `initial` cannot hold edits and new rows together, so its draft is bound.
    formset = new(data=MultiValueDict(as_lists(drafted)))
    return building.without_errors(masking.protect(formset, drafted))


def corrects(task: Task) -> bool:
    """Say whether a task uses the workflow's start form, and so corrects the original request."""
    definition = task._node.today
    start_form = definition.requests.start_form if definition else None
    return start_form is not None and start_form is form_class(task)


def draft_of(task: Task, user: Any) -> Variables:
    """Return the task's draft if the user may read it, or else the user's own private draft."""
    draft: Variables = task.draft
    if user is None or (draft and _may_read_the_draft(task, user)):
        return draft
    return task.token._notes.drafts.get(str(user.pk), {})


def without_masks(task: Task, draft: Variables, user: Any) -> Variables:
    """Return a draft that is about to be saved, with each mask replaced by its secret."""
    if not has_mask(draft, within_text=True):
        return draft
    shown = make(task, None, None, None, user, lock=False)
    return clean_variables(masking.restored_draft(draft, shown), "data")


def _may_read_the_draft(task: Task, user: Any) -> bool:
    """Say whether the task has no assignee, or the user may act on the task."""
    if task.assignee_id is None:
        return True
    tasks = Task.objects.using(task._state.db).filter(pk=task.pk)
    return tasks.filter(tasks._access(user, task.instance.tenant).may_act()).exists()


def fingerprint(data: Mapping[str, Any], files: Mapping[str, Any]) -> str:
    """Hash a submission, to recognise a repeat. The hash is keyed, so it reveals no secret."""
    typed = {name: values for name, values in as_lists(data).items() if name not in _NO_ANSWERS}
    sizes = {name: [(f.name, f.size) for f in values] for name, values in as_lists(files).items()}
    text = repr([sorted(typed.items()), sorted(sizes.items())])
    return salted_hmac("orchestra.form", text, algorithm="sha256").hexdigest()


def form_class(task: Task) -> Any:
    """Return the task's form class, or None. Raise `Blocked` if its form cannot be had."""
    try:
        graph = versions.load(alias(), task._version_id)
    except Fault as fault:
        raise Blocked(fault.message) from None
    if kind := task._node.form:
        return kind
    if (today := task._node.today) and (why := today.faulty_forms.get(task.node)):
        raise Blocked(f"This task cannot be completed without its form. {why}")
    # The current code binds no form. An instance that was started when the task had one must not be
    # completed without that form's validation.
    needed_until = versions.form_needed_until(alias(), graph, task.node)
    if needed_until and task.instance.created_at < needed_until:
        hint = f"Bind it with flow.handler({task.node!r}, role='form')."
        raise Blocked(f"{task.workflow!r} no longer has the form of {task.node!r}. {hint}")
    return None


def takes_data(task: Task) -> bool:
    """Say whether data from an untrusted sender, as over HTTP, may complete this task.

    That is safe if the task has a form, which accepts only its own fields, or an `into=`, which
    puts all the data in one named variable. With neither, each key of the data would become a
    variable, so the sender could overwrite any. Raise `Blocked` if a form that it needs has gone.
    """
    return form_class(task) is not None or bool(_into(task))


def sets_variables(task: Task) -> bool:
    """Say whether each key of the task's data becomes a variable of that name."""
    node = versions.load(alias(), task._version_id).nodes.get(task.node)
    return not (_into(task) or getattr(node, "for_each", None))


def is_all_secret(task: Task) -> bool:
    """Say whether the task's `into=` names a secret variable, which makes every answer secret."""
    return is_secret(_into(task))


def edits_the_subject(task: Task) -> bool:
    kind = form_class(task)
    return kind is not None and issubclass(kind, forms.BaseModelForm | forms.BaseModelFormSet)


def _into(task: Task) -> str:
    """Return the variable that the task's `into=` names, or ""."""
    node = versions.load(alias(), task._version_id).nodes.get(task.node)
    return getattr(node, "into", None) or ""


def _subject(task: Task, model: Any, lock: bool) -> Model:
    """Load the subject that a task's form edits, or raise `Blocked` if it has been deleted."""
    using = router.db_for_write(model)
    rows = model._base_manager.using(using).filter(pk=task.instance.subject_id).order_by()
    # The turn's transaction can hold a lock only in the engine's own database.
    if lock and using == alias():
        rows = locks.locking(rows)
    for subject in rows:
        return subject  # type: ignore[no-any-return]
    raise Blocked(no_subject(task.node).message)
