"""A wait's form, which someone who has a signed link fills in."""

from typing import Any

from django import forms
from django.utils.datastructures import MultiValueDict

from orchestra.core.graph.graph import Graph
from orchestra.core.kernel.faults import Fault
from orchestra.core.kernel.triggers.base import Blocked
from orchestra.core.values import Variables
from orchestra.core.values.masking import masked_answers
from orchestra.engine.forms import building, masking, task_forms
from orchestra.engine.forms.uploads import Uploads
from orchestra.formats.forms import AnalystsForm
from orchestra.models import Token
from orchestra.store import versions
from orchestra.store.database import alias

Posted = MultiValueDict[str, Any]


def is_usable(kind: Any) -> bool:
    """Say whether a wait can have this form. Other kinds show or edit what is stored."""
    is_a_form = isinstance(kind, type) and issubclass(kind, forms.BaseForm)
    return is_a_form and not issubclass(kind, forms.BaseModelForm | AnalystsForm)


def make(
    token: Token, data: Posted | None = None, files: Posted | None = None, outcome: Any = None
) -> forms.BaseForm | None:
    """Build the form of the wait at which a token is parked, or return None if it has none."""
    if (kind := _form_class(token)) is None:
        return None
    attributes = {"token": token, "outcome": outcome, "task": None, "user": None}
    form: forms.BaseForm = building.build(kind, attributes, data=data, files=files)
    masking.protect(form, {})
    return form


def submit(
    token: Token, data: Posted, outcome: str | None, uploads: Uploads
) -> tuple[Variables, Variables]:
    """Validate the form and store its files. Return the result, and what the history keeps."""
    if (form := make(token, data, uploads.fresh(), outcome)) is None:
        return {}, {}
    result, answers = task_forms.save(form, uploads, as_edits=False)
    uploads.record(alias(), token.instance.root_id)
    into = getattr(_graph(token).nodes[token.node], "into", None) or ""
    # With the fingerprint, the page tells a double click from a different second answer.
    fingerprint = task_forms.fingerprint(data, uploads.given)
    return result, {"answers": masked_answers(answers or [], into), "form": fingerprint}


def _form_class(token: Token) -> Any:
    """Return the wait's form class, or None. Raise `Blocked` if a form that it needs has gone."""
    node = token.instance._node(token.node)
    today = node.today.nodes.get(token.node) if node.today else None
    # Today's code may have given the id to a task, whose form is not meant for strangers.
    if is_usable(node.form) and (today is None or today["kind"] == "wait"):
        return node.form
    needed_until = versions.form_needed_until(alias(), _graph(token), token.node)
    if needed_until and token.instance.created_at < needed_until:
        hint = f"Bind it with flow.handler({token.node!r}, role='form')."
        raise Blocked(f"{node.workflow!r} no longer has the form of {token.node!r}. {hint}")
    return None


def _graph(token: Token) -> Graph:
    try:
        return versions.load(alias(), token._version_id)
    except Fault as fault:
        raise Blocked(fault.message) from None
