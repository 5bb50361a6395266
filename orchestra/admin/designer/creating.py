"""Making a design, by a pattern, as a copy or from a file, and exporting or deleting one."""

from dataclasses import replace
from typing import Any
from uuid import UUID

from django import forms
from django.core.exceptions import PermissionDenied
from django.http import HttpRequest, HttpResponse, HttpResponseRedirect
from django.utils.html import format_html
from django.utils.http import content_disposition_header
from django.utils.text import slugify
from django.utils.translation import gettext
from django.utils.translation import gettext_lazy as _

from orchestra import tenancy
from orchestra.admin.base import admin_url
from orchestra.admin.designer.designs import DesignAdmin
from orchestra.admin.designer.editing import Editing
from orchestra.definition.catalogue import catalogue
from orchestra.definition.toolbox import built_in, toolboxes
from orchestra.designs import drafts, edits, files
from orchestra.designs.assembly import Assembly
from orchestra.designs.blueprint import MAX_LABEL
from orchestra.designs.patterns import PATTERNS
from orchestra.designs.setting import Setting, find_toolbox
from orchestra.engine import arguments
from orchestra.exceptions import InvalidInput, OrchestraError
from orchestra.formats.bpmn.writing import export as as_bpmn
from orchestra.models import Design
from orchestra.models.design import MAX_NAME
from orchestra.store.database import alias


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
                design = drafts.create(setting, arguments.author(request.user))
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
            (name, format_html("<b>{}</b> <span>{}</span>", one.label, one.explanation))
            for name, one in PATTERNS.items()
        ]
        fields["toolbox"].choices = [
            (one.name, one.label) for one in (built_in, *toolboxes.values())
        ]
        if not toolboxes:
            del fields["toolbox"]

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


class ImportForm(OwnedForm):
    file = forms.FileField(
        label=_("An exported design"), widget=forms.FileInput({"accept": ".json"})
    )

    def setting(self, tenant: str) -> Setting:
        return files.read(self.cleaned_data["file"].read(files.MAX_BYTES + 1), tenant)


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
    return ImportForm(admin, request).respond(gettext("Import a design"), gettext("Import"))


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
            drafts.delete(editing.design)
        except OrchestraError as error:
            editing.refuse(error)
        else:
            admin.message_user(request, gettext("“%s” has been deleted.") % editing.design)
            return HttpResponseRedirect(admin_url(admin.admin_site, "design_changelist"))
    return editing.page("delete", "releases")


def files_page(admin: DesignAdmin, request: HttpRequest, id: UUID) -> HttpResponse:
    """Offer the exports, and take an exported design in place of the draft."""
    editing = Editing(admin, request, id)
    if request.method == "POST":
        editing.require("change")
        try:
            _replace_the_draft(editing)
        except OrchestraError as error:
            editing.refuse(error)
        else:
            admin.message_user(request, gettext("The file is now the draft. Undo takes that back."))
            return editing.redirect()
    return editing.page("files", "files")


def _replace_the_draft(editing: Editing) -> None:
    if (file := editing.request.FILES.get("file")) is None:
        raise InvalidInput(gettext("Choose a file."))
    read = files.read(file.read(files.MAX_BYTES + 1), editing.design.tenant)
    if read.toolbox is not editing.setting.toolbox:
        raise InvalidInput(gettext("That design is for the toolbox “%s”.") % read.toolbox.label)
    editing.save(read.blueprint)


def export(admin: DesignAdmin, request: HttpRequest, id: UUID) -> HttpResponse:
    """Download the draft as JSON, or with `?format=bpmn` as BPMN."""
    editing = Editing(admin, request, id)
    setting = editing.setting
    content: str | bytes = files.export(setting)
    name, content_type = f"{setting.name}.json", "application/json"
    if request.GET.get("format") == "bpmn":
        built = Assembly(setting.name, setting.blueprint, setting.toolbox).definition(
            setting.tenant
        )
        if built.problems:
            editing.error = gettext("Put the draft’s errors right before you export it as BPMN.")
            return editing.page("files", "files")
        labels = {id: str(label) for id, label in built.labels.items()}
        texts = {id: str(text) for id, text in built.descriptions.items()}
        content = as_bpmn(built.graph, str(built.label), labels, texts)
        name, content_type = f"{setting.name}.bpmn", "application/xml"
    headers = {"Content-Disposition": content_disposition_header(True, name)}
    return HttpResponse(content, content_type=content_type, headers=headers)
