"""Making a design, by a pattern, as a copy or from a file, and exporting or deleting one."""

from dataclasses import replace
from typing import Any
from uuid import UUID

from django import forms
from django.core.exceptions import PermissionDenied
from django.http import HttpRequest, HttpResponse, HttpResponseRedirect
from django.utils.html import format_html
from django.utils.http import content_disposition_header
from django.utils.text import Truncator, slugify
from django.utils.translation import gettext
from django.utils.translation import gettext_lazy as _

from orchestra import tenancy
from orchestra.admin.base import admin_url
from orchestra.admin.designer.designs import DesignAdmin
from orchestra.admin.designer.editing import Editing
from orchestra.admin.fields import SeveralFilesField
from orchestra.definition.catalogue import catalogue
from orchestra.definition.toolbox import Toolbox, built_in, toolboxes
from orchestra.designs import drafts, edits, exports, files
from orchestra.designs.blueprint import MAX_LABEL
from orchestra.designs.patterns import PATTERNS
from orchestra.designs.setting import Setting, find_toolbox
from orchestra.designs.uploads import bundle, outline
from orchestra.engine import arguments
from orchestra.exceptions import InvalidInput, OrchestraError
from orchestra.models import Design
from orchestra.models.design import MAX_NAME
from orchestra.store.database import alias
from orchestra.words import quoted

MAX_REMARKS = 20
_CARD = "<b>{}</b> <span>{}</span>"


class OwnedForm(forms.Form):
    """Asks whose the new design is, but only someone who sees several tenants."""

    tenant = forms.CharField(
        label=_("Tenant"),
        help_text=_("Leave it empty for a design that all tenants share."),
        max_length=200,
        required=False,
    )

    def __init__(self, admin: DesignAdmin, request: HttpRequest, **options: Any) -> None:
        if not admin.has_add_permission(request):
            raise PermissionDenied
        if request.method == "POST":
            options |= {"data": request.POST, "files": request.FILES}
        super().__init__(label_suffix="", **options)
        self._admin = admin
        self._request = request
        self._tenant = tenancy.sole_tenant(request)
        self.order_fields([name for name in self.fields if name != "tenant"])
        if self._tenant is not None or not tenancy.site_has_tenants():
            del self.fields["tenant"]

    def setting(self, tenant: str) -> Setting:
        """Return the design to make from the cleaned data, or raise an `OrchestraError`."""
        raise NotImplementedError

    def respond(self, title: str, button: str, **context: Any) -> HttpResponse:
        """Make the design and go to its editor, or else show the form."""
        admin, request = self._admin, self._request
        if self.is_valid():
            try:
                setting = self.setting(self._tenant or self.cleaned_data.get("tenant", ""))
                design = drafts.begin(setting, arguments.author(request.user))
            except OrchestraError as error:
                self.add_error(None, str(error))
            else:
                return HttpResponseRedirect(admin_url(admin.admin_site, "design_change", design.pk))
        context |= {"title": title, "button": button, "form": self}
        return admin.page_response(request, "designer/new", **context)


class NewForm(OwnedForm):
    label = forms.CharField(
        label=_("What is it called?"),
        max_length=MAX_LABEL,
        widget=forms.TextInput({"placeholder": _("Such as: Leave request"), "autofocus": True}),
    )
    pattern = forms.ChoiceField(label=_("Begin from"), widget=forms.RadioSelect, initial="approval")
    toolbox = forms.ChoiceField(
        label=_("What is it about?"), widget=forms.RadioSelect, initial=built_in.name
    )
    name = forms.CharField(
        label=_("Name for the site’s code"),
        help_text=_("Optional. Give it only if a developer has told you one."),
        max_length=MAX_NAME,
        required=False,
    )

    def __init__(self, admin: DesignAdmin, request: HttpRequest) -> None:
        super().__init__(admin, request)
        fields: Any = self.fields
        fields["pattern"].choices = [
            (name, format_html(_CARD, one.label, one.explanation)) for name, one in PATTERNS.items()
        ]
        _offer_the_toolboxes(fields)

    def setting(self, tenant: str) -> Setting:
        given = self.cleaned_data
        name = given["name"] or _name_for(given["label"], tenant)
        toolbox = find_toolbox(given.get("toolbox", built_in.name))
        blank = Setting(name, tenant, toolbox, edits.blank(given["label"]))
        return blank.having(PATTERNS[given["pattern"]].build(blank))


class CopyForm(OwnedForm):
    label = forms.CharField(label=_("What is the copy called?"), max_length=MAX_LABEL)

    def __init__(self, editing: Editing) -> None:
        self._original = editing.setting
        super().__init__(editing.admin, editing.request, initial={"label": editing.design})

    def setting(self, tenant: str) -> Setting:
        """A copy for another tenant keeps the name, and so takes over from a shared design."""
        original = self._original
        label = self.cleaned_data["label"]
        name = original.name if tenant != original.tenant else _name_for(label, tenant)
        copy = replace(original, name=name, tenant=tenant)
        return copy.having(original.blueprint.changed(label=label))


class FilesForm(forms.Form):
    """Takes an exported design, or a BPMN file with its tables and forms."""

    file = SeveralFilesField(
        label=_("Files"),
        help_text=_("A BPMN file with its DMN tables and forms, or one exported design."),
        error_messages={"required": _("Choose a file.")},
    )
    process = forms.CharField(
        label=_("Process"),
        help_text=_("Optional. Its id, if the BPMN file has several."),
        max_length=MAX_LABEL,
        required=False,
    )

    def chosen(self) -> list[bundle.File]:
        """Read the files, but only so far as shows that they are too large."""
        found = []
        room = files.MAX_BYTES + 1
        for file in self.cleaned_data["file"]:
            found.append(bundle.File(file.name, file.read(room)))
            room -= len(found[-1].content)
        return found


class ImportForm(OwnedForm, FilesForm):
    toolbox = forms.ChoiceField(
        label=_("What is a BPMN file about?"),
        widget=forms.RadioSelect,
        initial=built_in.name,
        required=False,
    )

    def __init__(self, admin: DesignAdmin, request: HttpRequest) -> None:
        super().__init__(admin, request)
        _offer_the_toolboxes(self.fields)

    def setting(self, tenant: str) -> Setting:
        chosen = self.chosen()
        if len(chosen) == 1 and bundle.is_a_design(chosen[0]):
            return files.read(chosen[0].content, tenant)
        upload = bundle.upload_of(chosen, process=self.cleaned_data["process"])
        toolbox = find_toolbox(self.cleaned_data.get("toolbox") or built_in.name)
        blueprint = outline.as_a_new_draft(upload, toolbox)
        return Setting(_name_for(blueprint.label, tenant), tenant, toolbox, blueprint)


def _offer_the_toolboxes(fields: Any) -> None:
    fields["toolbox"].choices = [
        (one.name, format_html(_CARD, one.label, _tools_in_words(one)))
        for one in (built_in, *toolboxes.values())
    ]
    if not toolboxes:
        del fields["toolbox"]


def _tools_in_words(toolbox: Toolbox) -> str:
    tools = (*toolbox._people.values(), *toolbox._steps.values())
    if not tools:
        return gettext("You pick the people and groups yourself.")
    names = ", ".join(quoted(tool.label) for tool in tools)
    return Truncator(gettext("Also offers %s.") % names).chars(160)


def _name_for(label: str, tenant: str) -> str:
    """Make a name that no workflow of the tenant's has, so that nothing is taken over unasked."""
    stem = slugify(label)[: MAX_NAME - 4].strip("-_") or "design"
    designs = Design.objects.using(alias()).filter(name__startswith=stem)
    designs = designs.filter(tenant__in=[tenant, ""]) if tenant else designs
    taken = {*designs.values_list("name", flat=True), *catalogue.names_in_code()}
    names = (stem, *(f"{stem}-{number}" for number in range(2, len(taken) + 3)))
    return next(name for name in names if name not in taken)


def new(admin: DesignAdmin, request: HttpRequest) -> HttpResponse:
    return NewForm(admin, request).respond(gettext("New design"), gettext("Begin"))


def import_as_new(admin: DesignAdmin, request: HttpRequest) -> HttpResponse:
    return ImportForm(admin, request).respond(
        gettext("Import a design or a BPMN file"), gettext("Import")
    )


def copy(admin: DesignAdmin, request: HttpRequest, id: UUID) -> HttpResponse:
    editing = Editing(admin, request, id)
    note = gettext("Once you publish your copy, it takes the place of the shared design.")
    return CopyForm(editing).respond(
        gettext("Copy “%s”") % editing.design, gettext("Copy"), note="" if editing.is_own else note
    )


def delete(admin: DesignAdmin, request: HttpRequest, id: UUID) -> HttpResponse:
    editing = Editing(admin, request, id)
    editing.require("delete")
    if request.method == "POST":
        try:
            editing.check_revision()
            drafts.discard(editing.design)
        except OrchestraError as error:
            editing.refuse(error)
        else:
            admin.message_user(request, gettext("“%s” has been deleted.") % editing.design)
            return HttpResponseRedirect(admin_url(admin.admin_site, "design_changelist"))
    return editing.page("delete", "releases")


def files_page(admin: DesignAdmin, request: HttpRequest, id: UUID) -> HttpResponse:
    """Offer the exports, and take an exported design or an analyst's files as the draft."""
    editing = Editing(admin, request, id)
    form = FilesForm(label_suffix="")
    if request.method == "POST":
        editing.require("change")
        form = FilesForm(request.POST, request.FILES, label_suffix="")
        try:
            _replace_the_draft(editing, form)
        except OrchestraError as error:
            editing.refuse(error)
        else:
            return editing.redirect()
    return _files_page(editing, form)


def _files_page(editing: Editing, form: FilesForm) -> HttpResponse:
    upload = editing.setting.blueprint.upload
    companions = [*upload.decisions, *upload.forms] if upload else []
    return editing.page("files", "files", form=form, upload=upload, companions=companions)


def _replace_the_draft(editing: Editing, form: FilesForm) -> None:
    if not form.is_valid():
        raise InvalidInput(gettext("Nothing was saved. Please correct what is marked."))
    editing.check_revision()
    setting, chosen = editing.setting, form.chosen()
    remarks: list[str] = []
    if len(chosen) == 1 and bundle.is_a_design(chosen[0]):
        read = files.read(chosen[0].content, setting.tenant)
        if read.toolbox is not setting.toolbox:
            raise InvalidInput(gettext("That design is for the toolbox “%s”.") % read.toolbox.label)
        blueprint = read.blueprint
    else:
        upload = bundle.upload_of(chosen, setting.blueprint.upload, form.cleaned_data["process"])
        blueprint, remarks = outline.replace_the_draft(setting, upload)
    revision = editing.design.revision
    editing.save(blueprint)
    text = gettext("The file is now the draft. Undo takes that back.")
    if editing.design.revision == revision:
        text = gettext("The draft is that already, so nothing has changed.")
    editing.admin.message_user(editing.request, text)
    if remarks:
        editing.admin.message_user(editing.request, " ".join(remarks[:MAX_REMARKS]), "warning")


def export(admin: DesignAdmin, request: HttpRequest, id: UUID) -> HttpResponse:
    """Download the draft as JSON. `?format=bpmn` gives BPMN, and `zip` its forms and tables too."""
    editing = Editing(admin, request, id)
    setting = editing.setting
    format = request.GET.get("format")
    if format not in ("bpmn", "zip"):
        return _download(f"{setting.name}.json", "application/json", files.export(setting).encode())
    try:
        written = exports.as_files(setting)
    except OrchestraError as error:
        editing.refuse(error)
        return _files_page(editing, FilesForm(label_suffix=""))
    if format == "zip":
        return _download(f"{setting.name}.zip", "application/zip", exports.as_archive(written))
    name = f"{setting.name}.bpmn"
    return _download(name, "application/xml", written[name])


def _download(name: str, content_type: str, content: bytes) -> HttpResponse:
    headers = {"Content-Disposition": content_disposition_header(True, name)}
    return HttpResponse(content, content_type=content_type, headers=headers)
