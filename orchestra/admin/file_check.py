"""The page on which an analyst checks a BPMN file, with its decision tables and forms."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

from django import forms
from django.core.files.uploadedfile import UploadedFile
from django.http import HttpRequest, HttpResponse
from django.utils import translation
from django.utils.safestring import mark_safe
from django.utils.translation import gettext_lazy as _

from orchestra.admin.base import ReadOnlyAdmin
from orchestra.admin.fields import SeveralFilesField
from orchestra.core import diagram
from orchestra.core.graph.problems import Problem
from orchestra.exceptions import DefinitionError

if TYPE_CHECKING:
    from orchestra.formats.checking import Checked

MAX_COMPANIONS = 50


class CheckForm(forms.Form):
    file = forms.FileField(label=_("BPMN file"), help_text=_("It is neither stored nor run."))
    companions = SeveralFilesField(
        required=False,
        label=_("Its decision tables and forms"),
        help_text=_("Any number of DMN and form files."),
    )

    def clean_companions(self) -> list[UploadedFile]:
        given = list(self.cleaned_data["companions"] or ())
        if len(given) > MAX_COMPANIONS:
            raise forms.ValidationError(_("Give at most %d files.") % MAX_COMPANIONS)
        return given


@dataclass(frozen=True)
class Line:
    """One finding as the page shows it. `code` is the line that would bind a missing function."""

    anchor: str
    name: str
    text: str
    advice: str
    code: str


def page(admin: ReadOnlyAdmin, request: HttpRequest) -> HttpResponse:
    """Show the upload form, and after an upload, the findings for each process in the file."""
    admin.require_view_permission(request)
    form = CheckForm(files=request.FILES or None)
    processes = []
    try:
        if form.is_valid():
            checked = _check(form.cleaned_data["file"], form.cleaned_data["companions"])
            processes = [
                _process_context(process, f"p{number}") for number, process in enumerate(checked)
            ]
    except forms.ValidationError as error:
        form.add_error("companions", error)
    except DefinitionError as error:
        form.add_error("file", str(error))
    title = _("Check a BPMN file")
    return admin.page_response(request, "file_check", title=title, form=form, processes=processes)


def _check(file: UploadedFile, others: list[UploadedFile]) -> list[Checked]:
    """Check an uploaded BPMN file together with the uploaded decision tables and forms.

    A diagram may refer to a form by the name of its file, so each form is saved under that name.
    A fault of the BPMN file raises `DefinitionError`, and a fault of another `ValidationError`.
    """
    # File formats are loaded at their first use.
    from orchestra.formats import checking  # noqa: PLC0415
    from orchestra.formats.companions import Companions  # noqa: PLC0415
    from orchestra.formats.xml import MAX_BYTES  # noqa: PLC0415

    with TemporaryDirectory() as folder:
        decisions = []
        for other in others:
            # The extra byte lets the file's reader see that a file is too large.
            content = other.read(MAX_BYTES + 1)
            name = Path(other.name or "").name
            is_a_form = name.lower().endswith((".form", ".json"))
            _refuse_if_unreadable(name, content, is_a_form=is_a_form)
            if is_a_form:
                Path(folder, name).with_suffix(".form").write_bytes(content)
            else:
                decisions.append(content)
        # The temporary folder's path means nothing to the person who uploaded the files.
        try:
            Companions(decisions or None, folder, external=False)
        except DefinitionError as error:
            raise forms.ValidationError(str(error).replace(folder, "")) from None
        try:
            return checking.check(
                file.read(MAX_BYTES + 1),
                decisions=decisions or None,
                forms=folder,
                uses_captions=True,
                has_every_form=any(Path(folder).iterdir()),
            )
        except DefinitionError as error:
            raise DefinitionError(str(error).replace(folder, "")) from None


def _refuse_if_unreadable(name: str, content: bytes, *, is_a_form: bool) -> None:
    """Raise a `ValidationError` that names a table or a form, if the file cannot be read."""
    from orchestra.formats.dmn import xml  # noqa: PLC0415
    from orchestra.formats.forms.files import read_json  # noqa: PLC0415

    if is_a_form:
        # A form that has an id is found by its task, and the findings then tell of its problems.
        if (form := read_json(content)).problems and not form.id:
            raise forms.ValidationError(f"{name}: {form.problems[0]}")
        return
    try:
        xml.parse(content)
    except DefinitionError as error:
        raise forms.ValidationError(f"{name}: {error}") from None


def _process_context(checked: Checked, prefix: str) -> dict[str, Any]:
    """Return the template's context for one process: its findings and its marked diagram.

    `prefix` keeps the anchors of the file's processes apart.
    """
    findings = checked.findings
    reader = findings.reader
    lists = {
        "problems": findings.problems,
        "table_problems": checked.table_problems,
        "deadlocks": checked.deadlocks,
        "needs": findings.needs,
        "table_warnings": checked.table_warnings,
        "warnings": findings.warnings,
    }
    lines: dict[str, list[Line]] = {}
    flags: dict[str, str] = {}
    links: dict[str, str] = {}
    for kind, problems in lists.items():  # The worst comes first, and is the one that is drawn.
        lines[kind] = [
            _line(checked, problem, f"{prefix}-{kind}-{n}") for n, problem in enumerate(problems)
        ]
        for problem, line in zip(problems, lines[kind], strict=True):
            shape = checked.shape_for(problem.node)
            flags.setdefault(shape, kind.removeprefix("table_"))
            links.setdefault(shape, f"#{line.anchor}")
    marks = diagram.Marks(flags=flags, links=links)
    return {
        "name": checked.process_name,
        "diagram": mark_safe(
            diagram.draw(findings.graph, marks, reader.draft.labels, translation, reader.picture)
        ),
        "only_decisions_are_faulty": checked.only_decisions_are_faulty,
        "gave_up": checked.gave_up,
        "groups": checked.groups,
        "calls": checked.calls,
        **lines,
    }


def _line(checked: Checked, problem: Problem, anchor: str) -> Line:
    name = checked.caption_of(problem.node) or problem.node
    return Line(anchor, name, checked.message_of(problem), problem.advice, problem.handler)
