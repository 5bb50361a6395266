"""Publishing a draft, and a design's releases: rolling back, retiring, and moving live requests."""

from typing import Any
from uuid import UUID

from django.core.exceptions import PermissionDenied
from django.core.paginator import Paginator
from django.db.models import Count, QuerySet
from django.http import Http404, HttpRequest, HttpResponse
from django.utils.translation import gettext as _

from orchestra import engine, tenancy
from orchestra.admin.base import admin_url
from orchestra.admin.designer.designs import DesignAdmin
from orchestra.admin.designer.editing import Editing
from orchestra.core.diagram import Marks
from orchestra.designs import difference, problems
from orchestra.designs.drawing import Drawing
from orchestra.designs.setting import Setting
from orchestra.engine.trials import saved
from orchestra.exceptions import Conflict, InvalidInput, OrchestraError
from orchestra.models import Instance, Release
from orchestra.store.database import alias

PER_PAGE = 25
MAX_VERSIONS_MOVED = 50  # Their keys go into the address of the list of instances.


def page(admin: DesignAdmin, request: HttpRequest, id: UUID) -> HttpResponse:
    """Show what publishing the draft would change, and publish it."""
    editing = Editing(admin, request, id)
    if not editing.may_try:
        raise PermissionDenied
    if request.method == "POST":
        editing.require("publish")
        try:
            editing.check_revision()
            _check_the_active_release(editing)
            note = request.POST.get("note", "").strip()
            despite = request.POST.getlist("despite")
            release = engine.publish(
                editing.design, note=note, despite_trials=despite, by=request.user
            )
        except OrchestraError as error:
            editing.refuse(error)
        else:
            text = _("Release %d is published. New requests start on it from now on.")
            admin.message_user(request, text % release.number, "success")
            return editing.redirect("releases")
    setting = editing.setting
    found = problems.of(setting)
    active = _what_is_in_use(editing)
    has_errors = any(problem.is_error for problem in found)
    return editing.page(
        "publish",
        "publish",
        problems=editing.with_links(found),
        has_errors=has_errors,
        verdicts=[] if has_errors else saved.run_all(editing.design, setting),
        is_first=active is None,
        is_unchanged=bool(editing.design.release)
        and active == setting
        and not editing.design.retired,
        live=_live(editing).count(),
        note=request.POST.get("note", ""),
        **_comparison(active, setting),
    )


def releases(admin: DesignAdmin, request: HttpRequest, id: UUID) -> HttpResponse:
    """List a design's releases and its history, and retire it."""
    editing = _of_its_owner(admin, request, id)
    if request.method == "POST":
        editing.require("publish")
        try:
            engine.retire(editing.design, by=request.user, reason=request.POST.get("reason", ""))
        except OrchestraError as error:
            editing.refuse(error)
        else:
            admin.message_user(request, _("It is retired. Live requests go on."), "success")
            return editing.redirect("releases")
    design = editing.design
    stored = design.releases.select_related("published_by").defer("blueprint").order_by("-number")
    shown = Paginator(stored, PER_PAGE).get_page(request.GET.get("page"))
    live = dict(_live(editing).order_by().values_list("version").annotate(Count("pk")))
    events = design.events.select_related("release").defer("release__blueprint")
    return editing.page(
        "releases",
        "releases",
        page=shown,
        releases=[(one, live.get(one.version_id, 0)) for one in shown],
        history=events.order_by("-sequence")[:PER_PAGE],
        may_delete=editing.may("delete") and design.release_id is None,
        **_offer_to_move(editing, live),
    )


def release(admin: DesignAdmin, request: HttpRequest, id: UUID, number: int) -> HttpResponse:
    """Show one release, and make it the active one or the draft."""
    editing = _of_its_owner(admin, request, id)
    design = editing.design
    if (shown := design.releases.filter(number=min(number, 2**31 - 1)).first()) is None:
        raise Http404
    setting = Setting.of(design, shown.blueprint)
    if request.method == "POST":
        try:
            return _use(editing, shown, setting)
        except OrchestraError as error:
            editing.refuse(error)
    is_active = shown.pk == design.release_id
    # An active release is compared with the one before it, and any other with the active one.
    earlier = design.releases.filter(number__lt=number).order_by("-number")
    other = earlier.first() if is_active else design.release
    return editing.page(
        "release",
        "releases",
        release=shown,
        is_active=is_active and not design.retired,
        other=other,
        **_comparison(Setting.of(design, other.blueprint) if other else None, setting),
    )


def _use(editing: Editing, shown: Release, setting: Setting) -> HttpResponse:
    request = editing.request
    if request.POST.get("do") == "draft":
        editing.save(setting.blueprint)
        return editing.redirect()
    if request.POST.get("do") != "activate":
        raise InvalidInput(_("This page has no such button."))
    editing.require("publish")
    _check_the_active_release(editing)
    engine.activate(shown, by=request.user, reason=request.POST.get("reason", ""))
    text = _("New requests start on release %d from now on.") % shown.number
    editing.admin.message_user(request, text, "success")
    return editing.redirect("releases")


def _of_its_owner(admin: DesignAdmin, request: HttpRequest, id: UUID) -> Editing:
    editing = Editing(admin, request, id)
    if not editing.is_own:
        raise PermissionDenied
    return editing


def _check_the_active_release(editing: Editing) -> None:
    """Refuse a post from a page that compared with another release than the one now active."""
    if editing.request.POST.get("active", "") != str(editing.design.release_id or ""):
        raise Conflict(
            _("Another release has been made active meanwhile. Look at the changes again.")
        )


def _what_is_in_use(editing: Editing) -> Setting | None:
    """Return what new requests start on now: the active release, or else the shared design's."""
    design = editing.design
    release = design.release
    if release is None and design.tenant:
        shared = editing.admin.get_queryset(editing.request).filter(name=design.name, tenant="")
        release = next((one.release for one in shared if not one.retired), None)
    return Setting.of(design, release.blueprint) if release else None


def _comparison(old: Setting | None, new: Setting) -> dict[str, Any]:
    changes = difference.between(old, new) if old else []
    flags = {change.node: change.kind for change in changes if change.kind != "removed"}
    return {"changes": changes, "diagram": Drawing(new).draw(Marks(flags=flags))}


def _live(editing: Editing) -> QuerySet[Instance]:
    """List a design's live instances. A tenant's copy also counts those on the shared design."""
    design = editing.design
    live = Instance.objects.using(alias()).live().filter(workflow=design.name)
    own = live.filter(tenant=design.tenant) if design.tenant else live.filter(version__tenant="")
    return tenancy.confine(own, editing.request)


def _offer_to_move(editing: Editing, live: dict[str, int]) -> dict[str, Any]:
    """Return what the page needs to lead to the console's preview of a migration."""
    design = editing.design
    if design.release is None or design.retired:
        return {}
    behind = sorted(live.keys() - {design.release.version_id})[:MAX_VERSIONS_MOVED]
    user = editing.request.user
    if not user.has_perms(["orchestra.view_instance", "orchestra.migrate_instance"]):
        return {"behind": sum(live[version] for version in behind)}
    query = {"version__in": ",".join(behind), "ended_at__isnull": "True"}
    query |= {"tenant": design.tenant} if design.tenant else {}
    one = _live(editing).filter(version__in=behind).values_list("pk", flat=True).first()
    return {
        "behind": sum(live[version] for version in behind),
        "move_url": admin_url(editing.admin.admin_site, "instance_changelist", **query),
        "one_behind": one,
    }
