"""Every route of the URLconf, with the addresses that lead to the marked request."""

from itertools import product
from typing import NamedTuple

from django.contrib import admin
from django.urls import get_resolver, reverse

from orchestra.models import Event, Pause, Resource, Worker
from orchestra.models.design import Trial
from orchestra.models.lane import Lane
from orchestra.models.notice import PendingNotice
from tests.helpers import incident, token_at

# The models of other apps have no marked values, so an address that finds no row will do.
OTHER_APPS = (
    "auth",
    "django_celery_beat",
    "dunning",
    "expenses",
    "orders",
    "purchasing",
    "reports",
)
EMPTY = {}
CONFIRMED = {"confirmed": "yes"}


class Visit(NamedTuple):
    """One address, which is fetched, and then posted to if it has a body."""

    url: str
    body: dict | None


def in_the_urlconf(patterns=None, namespace="", prefix=""):
    """Yield each route's name, or its pattern if it has none."""
    for route in get_resolver().url_patterns if patterns is None else patterns:
        if hasattr(route, "url_patterns"):
            inner = f"{route.namespace}:" if route.namespace else namespace
            yield from in_the_urlconf(route.url_patterns, inner, f"{prefix}{route.pattern}")
        else:
            yield f"{namespace}{route.name}" if route.name else f"/{prefix}{route.pattern}"


class Routes(dict):
    """The visits to each route, by the name that `in_the_urlconf` gives it."""

    def __init__(self, site):
        self._site = site
        self._request = [(site.request.pk,)]
        self._tasks = [(task.pk,) for task in site.request.tasks.order_by("pk")]
        told = Event.objects.filter(kind__in=["started", "task_completed"])
        events = [0, *told.values_list("pk", flat=True)]
        self._files = list(product([site.request.pk], events, range(3)))
        self._add_the_inbox()
        self._add_the_api()
        self._add_the_console()
        self._add_the_designer()
        self._add_the_rest()

    def _add(self, namespace, names, places=((),), body=EMPTY, query=""):
        for name in names.split():
            urls = [reverse(namespace + name, args=place) + query for place in places]
            self.setdefault(namespace + name, []).extend(Visit(url, body) for url in urls)

    def _add_the_inbox(self):
        def add(*arguments, **options):
            self._add("orchestra:", *arguments, **options)

        add("tasks next decided requests new stand-in")
        add("tasks decided requests", query="?q=marked")
        add("decide", body={"task": [id for (id,) in self._tasks]})
        add("task panel", self._tasks)
        add("hand-over add-approver", self._tasks, {"to": "candidate@example.com"})
        add("request", self._request, {"_comment": "Hello"})
        add("file", self._files, None)
        add("start", [("claim",)])
        self["orchestra:link"] = [Visit(self._site.link, {})]

    def _add_the_api(self):
        def add(*arguments, **options):
            self._add("orchestra-api:", *arguments, **options)

        request = self._site.request
        later = {"at": "2099-01-01T00:00Z"}
        job = token_at(request, "print")
        topics = [{"topicName": "print", "lockDuration": 1_000}]
        add("instances tasks inbox decided stand-in end-stand-in requests forms incidents schema")
        add("instance history proof cancel request withdraw", self._request)
        add("comment", self._request, {"text": "Hello"})
        add("file", self._files, None)
        add("signal", [(token_at(request, "confirm").pk,)])
        add("reschedule-timer", [(request.tokens.live().get(role="watcher").pk,)], later)
        add("fire", [(request.tokens.live().get(role="watcher").pk,)])
        add("send", body={"name": "unheard", "to": str(request.pk)})
        add("task claim unclaim complete", self._tasks)
        add("draft", self._tasks, {"data": {"remark": "Hello"}})
        add("assign add-approver", self._tasks, {"to": "candidate@example.com"})
        add("hand-over", body={"to": "candidate@example.com", "dry_run": True})
        add("reschedule-task", self._tasks, later)
        add("decide", body={"tasks": [str(id) for (id,) in self._tasks]})
        add("send-form", [("claim",)])
        add("incident retry skip cancel-branch fail", [(incident(request).pk,)])
        add("external-fetch", body={"workerId": "w", "maxTasks": 9, "topics": topics})
        answers = {
            "external-complete external-failure external-unlock": {},
            "external-error": {"errorCode": "no"},
            "external-extend": {"newDuration": 1},
            "external-lock": {"lockDuration": 1},
        }
        for names, body in answers.items():
            add(names, [(job.pk, job.fence)], {"workerId": "w", **body})
        add("external-list")
        add("external-other", [(f"{job.pk}_{job.fence}",)])

    def _add_the_console(self):
        site, request = self._site, self._site.request
        rows = [
            request,
            request.version,
            incident(request),
            token_at(request, "confirm"),
            *request.tasks.exclude(node__in=["name", "correct"]),
            site.message,
            site.batch,
            Resource.objects.get(),
            *Lane.objects.all(),
            Worker.objects.get(),
            Pause.objects.get(),
        ]
        for row in rows:
            self._add_the_pages_of(type(row), row.pk)
            if hasattr(model_admin := admin.site.get_model_admin(type(row)), "repairs"):
                places = [(row.pk, repair.name) for repair in model_admin.repairs]
                name = f"orchestra_{row._meta.model_name}_repair"
                self._add("admin:", name, places or [(row.pk, "none")], CONFIRMED)
        self._add_the_pages_of(PendingNotice, site.notice.pk)
        self._add("admin:orchestra_", "start send preview pause")
        people = {"user": "requester@example.com", "to": "candidate@example.com"}
        self._add("admin:orchestra_", "hand_over", body=people)
        self._add("admin:orchestra_", "unpause", [(Pause.objects.get().pk,)])
        self._add("admin:orchestra_", "start", query="?workflow=claim")
        self._add("admin:orchestra_", "insight definition", [("claim",)])
        self._add("admin:orchestra_", "instance_export", self._request)
        self._add("admin:orchestra_", "batch_steer", [(site.batch.pk,)])
        self._add("admin:orchestra_", "instance_changelist", query="?q=requester")
        self._add("admin:", "app_list", [("orchestra",)])

    def _add_the_designer(self):
        def add(*arguments, **options):
            self._add("admin:orchestra_design_", *arguments, **options)

        add("changelist import")
        add("changelist", query="?q=marked")
        for tenant, design in self._site.designs.items():
            add("changelist", query=f"?tenant={tenant}")
            new = {"label": "New", "pattern": "approval", "toolbox": "office", "tenant": tenant}
            add("add", body=new)
            self._add_the_pages_of_a_design(design, add)

    def _add_the_pages_of_a_design(self, design, add):
        at = [(design.pk,)]
        shown = {"revision": design.revision, "active": design.release_id}
        trial = Trial.objects.get(design=design)
        add("change delete files publish releases", at, shown | {"do": "undo"})
        add("change", at, shown | {"do": "remove"}, "?node=task")
        add("change", at, None, "?node=task&exit=next")
        add("copy", at, {"label": "Copy", "tenant": design.tenant})
        add("export", at, None)
        add("export", at, None, "?format=bpmn")
        add("release", [(design.pk, 1)], shown | {"do": "activate"})
        add("release", [(design.pk, 2)], shown | {"do": "draft"})
        question = {"do": "add new", "new_label": "More", "new_kind": "text"}
        add("form", [(design.pk, "task")], shown | question)
        add("form", [(design.pk, "task")], query="?preview")
        add("table", [(design.pk, "table")], shown | {"do": "undo"})
        add("try", at, {"_do": "delete", "_trial": trial.pk}, "?tenant=theirs")
        for other in Trial.objects.all():
            add("try", at, None, f"?trial={other.pk}")
        for page in ("insight", "definition"):
            for query in ("", f"?tenant={design.tenant}"):
                self._add("admin:orchestra_", page, [(design.name,)], None, query)
        self._add(
            "admin:orchestra_", "workflowversion_change", [(design.release.version_id,)], None
        )
        self._add("orchestra:", "start", [(design.name,)], None)

    def _add_the_pages_of(self, model, id, body=EMPTY):
        app, name = model._meta.app_label, model._meta.model_name
        self._add(f"admin:{app}_{name}_", "changelist add", body=body)
        self._add(f"admin:{app}_{name}_", "change history delete", [(id,)], body)
        self[f"/admin/{app}/{name}/<path:object_id>/"] = [Visit(f"/admin/{app}/{name}/{id}/", None)]

    def _add_the_rest(self):
        for model in admin.site._registry:
            if model._meta.app_label in OTHER_APPS:
                self._add_the_pages_of(model, 0, None)
        self._add("admin:", "index login logout password_change password_change_done jsi18n")
        self._add("admin:", "autocomplete")
        self._add("admin:", "auth_user_password_change", [(0,)])
        self._add("admin:", "view_on_site", [(0, 0)])
        self._add("", "login logout purchases support expenses file-expense")
        self["/admin/(?P<url>.*)$"] = [Visit("/admin/nowhere", {})]
        self["/"] = [Visit("/", {})]
        self._add("", "expense", [(0,)])
