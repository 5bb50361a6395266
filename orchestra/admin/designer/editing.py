"""One request's design: what its user may do to it, and saving its draft."""

from functools import cached_property
from typing import Any
from uuid import UUID

from django.core.exceptions import BadRequest, PermissionDenied
from django.http import Http404, HttpRequest, HttpResponse, HttpResponseRedirect
from django.utils.translation import gettext as _

from orchestra.admin.base import admin_url
from orchestra.admin.designer.designs import DesignAdmin, owns, status_of
from orchestra.core.kernel.delta import Author
from orchestra.designs import drafts
from orchestra.designs.blueprint import Blueprint
from orchestra.designs.setting import Setting
from orchestra.engine import arguments
from orchestra.exceptions import NotFound, OrchestraError
from orchestra.models import Design


class Editing:
    def __init__(self, admin: DesignAdmin, request: HttpRequest, id: UUID) -> None:
        """Load a design that the user may see. A tenant sees a shared one as it is published."""
        if not admin.has_view_permission(request):
            raise PermissionDenied
        if "%00" in request.get_full_path():
            raise BadRequest("The address contains NUL.")
        if (design := admin.get_queryset(request).filter(pk=id).first()) is None:
            raise Http404
        self.admin = admin
        self.request = request
        self.design: Design = design
        self.is_own = owns(request, design)
        if not self.is_own:
            design.draft, design.draft_label = design.release.blueprint, design.label
        try:
            self.setting = Setting.of(design)
        except NotFound as error:
            raise Http404(str(error)) from None
        self.error = ""  # Why what was posted has not been done.

    @property
    def may_edit(self) -> bool:
        return self.may("change")

    @property
    def may_publish(self) -> bool:
        return self.may("publish")

    def may(self, action: str) -> bool:
        return self.is_own and self.request.user.has_perm(f"orchestra.{action}_design")

    def require(self, action: str) -> None:
        if not self.may(action):
            raise PermissionDenied

    @cached_property
    def author(self) -> Author:
        return arguments.author(self.request.user)

    def check_revision(self) -> None:
        """Raise `Stale` unless the posted page showed the draft as it is now."""
        if self.request.POST.get("revision") != str(self.design.revision):
            raise drafts.Stale

    def save(self, blueprint: Blueprint) -> None:
        """Make a blueprint the draft, if the user may and the posted page was up to date."""
        self.require("change")
        self.check_revision()
        drafts.save(self.design, blueprint, self.author)
        self.setting = self.setting.having(blueprint)

    def refuse(self, error: OrchestraError) -> None:
        """Note why a post changed nothing. After a stale one, the page shows the newest draft."""
        self.error = str(error)
        if isinstance(error, drafts.Stale):
            self.error += " " + _("Yours was not saved. Look at the draft as it is now.")
            self.design = self.admin.get_queryset(self.request).get(pk=self.design.pk)
            self.setting = Setting.of(self.design)

    def url(self, page: str = "change", *arguments: Any, **query: Any) -> str:
        site = self.admin.admin_site
        return admin_url(site, f"design_{page}", self.design.pk, *arguments, **query)

    def redirect(self, page: str = "change", *arguments: Any, **query: Any) -> HttpResponse:
        return HttpResponseRedirect(self.url(page, *arguments, **query))

    def page(self, template: str, tab: str, **context: Any) -> HttpResponse:
        """Render `designer/<template>.html`, under the tabs of the design's pages."""
        tabs = {"change": _("Design")}
        if self.may_edit or self.may_publish:
            tabs |= {"try": _("Try it"), "publish": _("Publish")}
        if self.is_own:
            tabs["releases"] = _("Releases")
        tabs["files"] = _("Import and export") if self.may_edit else _("Export")
        shared = {
            "title": self.design.draft_label,
            "editing": self,
            "design": self.design,
            "status": status_of(self.design),
            "tabs": [(label, self.url(name), name == tab) for name, label in tabs.items()],
            "may_copy": self.admin.has_add_permission(self.request),
            "is_nav_sidebar_enabled": False,  # The diagram needs the room.
        }
        response = self.admin.page_response(
            self.request, f"designer/{template}", **shared | context
        )
        response.status_code = 400 if self.error else 200
        return response
