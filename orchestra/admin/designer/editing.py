"""One request's design: what its user may do to it, and saving its draft."""

from collections.abc import Iterable
from functools import cached_property
from typing import Any
from uuid import UUID

from django.core.exceptions import PermissionDenied
from django.http import Http404, HttpRequest, HttpResponse, HttpResponseRedirect
from django.utils.translation import gettext as _

from orchestra.admin.base import admin_url, refuse_nul
from orchestra.admin.designer.designs import DesignAdmin, owns, status_of
from orchestra.core.kernel.delta import Author
from orchestra.designs import drafts
from orchestra.designs.blueprint import Blueprint
from orchestra.designs.problems import Problem
from orchestra.designs.setting import Setting
from orchestra.designs.wording import name_of_node
from orchestra.engine import arguments
from orchestra.exceptions import NotFound, OrchestraError
from orchestra.models import Design


class Editing:
    def __init__(self, admin: DesignAdmin, request: HttpRequest, id: UUID) -> None:
        """Load a design that the user may see. A tenant sees a shared one as it is published."""
        admin.require_view_permission(request)
        refuse_nul(request)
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

    @property
    def may_try(self) -> bool:
        """Whether the user may try the draft, and see what publishing it would change."""
        return self.may_edit or self.may_publish

    def may(self, action: str) -> bool:
        return self.is_own and self.request.user.has_perm(f"orchestra.{action}_design")

    def require(self, action: str) -> None:
        if not self.may(action):
            raise PermissionDenied

    @cached_property
    def author(self) -> Author:
        return arguments.author(self.request.user)

    @property
    def is_stale(self) -> bool:
        """Whether the posted page showed another draft than the present one."""
        return self.request.POST.get("revision") != str(self.design.revision)

    @cached_property
    def undoable(self) -> drafts.Undoable:
        return drafts.undoable(self.design)

    def check_revision(self) -> None:
        if self.is_stale:
            raise drafts.Stale

    def save(self, blueprint: Blueprint) -> None:
        """Make a blueprint the draft, if the user may and the posted page was up to date."""
        self.require("change")
        self.check_revision()
        drafts.save(self.design, blueprint, self.author)
        self.setting = self.setting.having(blueprint)

    def undo(self, *, redo: bool) -> None:
        drafts.undo(self.design, self.author, redo=redo)
        self.setting = Setting.of(self.design)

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

    def with_links(self, problems: Iterable[Problem]) -> list[tuple[str, str, Problem]]:
        """Give each problem the name of its node, and the URL of that node's panel."""
        nodes = self.setting.shape.nodes
        return [(name_of_node(nodes[one.node]), self.url(node=one.node), one) for one in problems]

    def redirect(self, page: str = "change", *arguments: Any, **query: Any) -> HttpResponse:
        return HttpResponseRedirect(self.url(page, *arguments, **query))

    def page(self, template: str, tab: str, **context: Any) -> HttpResponse:
        """Render `designer/<template>.html`, under the tabs of the design's pages."""
        tabs = {"change": _("Design")}
        if self.may_try:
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
