"""System checks for the settings, the database and every workflow."""

from collections.abc import Iterator
from importlib.util import find_spec
from typing import Any

from django.conf import settings
from django.core import checks
from django.core.checks import CheckMessage, Error
from django.db import connections
from django.db.models import Model
from django.forms import BaseForm, BaseModelForm
from django.utils.module_loading import import_string

from orchestra import conf, soundness
from orchestra.graph import handlers
from orchestra.graph.document import CLEANUP
from orchestra.graph.graph import Graph
from orchestra.graph.limits import allowance_fault
from orchestra.graph.problems import Mistake, show, suggest
from orchestra.graph.specs import CallSpec
from orchestra.graph.validation import unrouted_outcomes
from orchestra.graph.workflow import Definition, registry
from orchestra.store.database import alias
from orchestra.store.retention import read_policy


def check_settings(**kwargs: Any) -> list[CheckMessage]:
    given = getattr(settings, "ORCHESTRA", {})
    if not isinstance(given, dict):
        return [Error("ORCHESTRA is not a dict.", hint="Write {'LEASE': 60}.", id="orchestra.E001")]
    errors: list[CheckMessage] = []
    for key, value in given.items():
        if key not in conf.OPTIONS:
            hint = suggest(str(key).upper(), conf.OPTIONS)
            errors.append(Error(f"ORCHESTRA has no key {key!r}.", hint=hint, id="orchestra.E001"))
        elif not conf.OPTIONS[key].accepts(value):
            message, hint = f"ORCHESTRA[{key!r}] is {show(value)}.", conf.OPTIONS[key].expects
            errors.append(Error(message, hint=f"Give {hint}.", id="orchestra.E002"))
    if not errors:
        errors.extend([*_check_extras(), *_check_values()])
    if not settings.USE_TZ:
        message = "Timers need times that are aware of their zone."
        errors.append(Error(message, hint="Set USE_TZ = True.", id="orchestra.E003"))
    return errors


def _check_values() -> Iterator[CheckMessage]:
    if conf.get("EMAIL") and not conf.get("SITE_URL"):
        hint = "Set it to where the site is served, as in 'https://example.com'."
        yield Error("ORCHESTRA['EMAIL'] needs a SITE_URL.", hint, id="orchestra.E002")
    try:
        for name in filter(None, read_policy(conf.get("RETENTION")).keys() - registry.keys()):
            message = f"ORCHESTRA['RETENTION'] names {name!r}, which is not defined."
            yield checks.Warning(message, suggest(name, registry), id="orchestra.W006")
        if isinstance(resolver := conf.get("TENANT_RESOLVER"), str):
            import_string(resolver)
    except Mistake as mistake:
        yield Error(f"ORCHESTRA['RETENTION']: {mistake}.", mistake.hint, id="orchestra.E002")
    except ImportError as error:
        yield Error(f"ORCHESTRA['TENANT_RESOLVER']: {error}", "Fix its path.", id="orchestra.E002")


def _check_extras() -> Iterator[CheckMessage]:
    if conf.get("WAKE") == "celery" and not find_spec("celery"):
        yield Error("Celery is not installed.", "Install the 'celery' extra.", id="orchestra.E005")
    if cache := conf.get("REDIS_CACHE") or (conf.get("WAKE") == "redis" and "default"):
        backend = settings.CACHES[cache]["BACKEND"]
        if backend.startswith("django.core.") or not find_spec("django_redis"):
            hint = "Install the 'redis' extra, and name a django-redis cache in REDIS_CACHE."
            yield Error(f"The cache {cache!r} is not django-redis.", hint, id="orchestra.E005")


def check_isolation(databases: list[str] | None = None, **kwargs: Any) -> list[CheckMessage]:
    """A turn must see what was committed while it waited for its lock."""
    connection = connections[alias()]
    level = connection.settings_dict["OPTIONS"].get("isolation_level", "read committed")
    if connection.vendor == "sqlite":
        return []
    if connection.alias in (databases or ()) and connection.vendor == "postgresql":
        with connection.cursor() as cursor:
            cursor.execute("SHOW default_transaction_isolation")
            if "isolation_level" not in connection.settings_dict["OPTIONS"]:
                level = cursor.fetchone()[0]
    name = str(getattr(level, "name", level)).lower().replace("_", " ")
    if name == "read committed":
        return []
    message = f"The database {connection.alias!r} has the isolation level {name!r}."
    return [Error(message, hint="Use READ COMMITTED, Django's default.", id="orchestra.E004")]


def check_workflows(**kwargs: Any) -> list[CheckMessage]:
    return [message for name in sorted(registry) for message in _check_workflow(registry[name])]


def _check_workflow(definition: Definition) -> Iterator[CheckMessage]:
    name, subject = definition.workflow.name, definition.workflow.subject
    for problem in definition.problems:
        yield Error(problem.message, hint=problem.hint, obj=name, id="orchestra.E010")
    if not definition.problems:
        yield from _check_handlers(definition)
        yield from _check_calls(name, definition.graph)
        yield from _check_clocks(name, definition.graph)
        yield from _check_soundness(name, definition.graph)
    yield from _check_forms(definition)
    if subject is not None and not (isinstance(subject, type) and issubclass(subject, Model)):
        message = f"Its subject, {show(subject)}, is not a model."
        yield Error(message, hint="Pass the model class.", obj=name, id="orchestra.E011")


def _check_handlers(definition: Definition) -> Iterator[CheckMessage]:
    for node, role in handlers.needed(definition.graph.document.dump()):
        if (node, role) not in definition.draft.bindings:
            arguments = repr(node) if role == "run" else f"{node!r}, role={role!r}"
            hint = f"Bind one with @flow.handler({arguments})."
            yield Error(f"{node!r} has no function.", hint, definition.draft.name, "orchestra.E014")


def _check_forms(definition: Definition) -> Iterator[CheckMessage]:
    name, subject = definition.workflow.name, definition.workflow.subject
    for (node, role), form in definition.draft.bindings.items():
        if role != "form":
            continue
        if not (isinstance(form, type) and issubclass(form, BaseForm)):
            message = f"The form of {node!r}, {show(form)}, is not a form class."
            yield Error(message, "Pass a Form or a ModelForm.", name, "orchestra.E013")
        elif issubclass(form, BaseModelForm) and not (
            isinstance(subject, type) and issubclass(subject, form._meta.model or Model)
        ):
            message = f"The ModelForm of {node!r} does not edit the workflow's subject."
            yield Error(message, "Give the workflow its model as subject=.", name, "orchestra.E013")


def _check_calls(name: str, graph: Graph) -> Iterator[CheckMessage]:
    for node in graph.nodes.values():
        if isinstance(node, CallSpec) and node.workflow not in registry:
            message = f"{node.id!r} calls {node.workflow!r}, which is not defined."
            yield Error(message, suggest(node.workflow, registry), name, "orchestra.E012")


def _check_clocks(name: str, graph: Graph) -> Iterator[CheckMessage]:
    options = graph.document.options
    allowance, timeouts = options.cleanup_allowance, (options.timeout, options.run_timeout)
    cleans = CLEANUP in graph.nodes or any(map(graph.compensable, graph.nodes))
    if fault := allowance_fault(allowance, *timeouts):
        yield checks.Warning(fault, "Fix it here, or in each start().", name, "orchestra.W004")
    elif cleans and any(timeouts) and not allowance:
        message = "Its cleanup and compensations will not run when it times out."
        yield checks.Warning(message, "Give it a cleanup_allowance.", name, "orchestra.W005")


def _check_soundness(name: str, graph: Graph) -> Iterator[CheckMessage]:
    for problem in unrouted_outcomes(graph):
        yield checks.Warning(problem.message, problem.hint, name, "orchestra.W003")
    report = soundness.explore(graph)
    for problem in report.stuck_joins.values():
        yield checks.Warning(problem.message, problem.hint, name, "orchestra.W001")
    if problem_loop := report.endless_loop:
        yield checks.Warning(problem_loop.message, problem_loop.hint, name, "orchestra.W002")
    if report.gave_up:
        message = "The deadlock check gave up: the workflow has too many states."
        hint = "It may be sound. A for-each or a called workflow counts as one wait."
        yield checks.Info(message, hint, name, "orchestra.I001")


CHECKS: tuple[Any, ...] = (check_settings, check_isolation, check_workflows)
