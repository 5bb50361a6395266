"""A line of `surface.txt` stays for good. A signature may gain optional arguments at its end."""

import inspect
from importlib import import_module
from importlib.resources import files
from pathlib import Path

from django.apps import apps
from django.contrib.auth.management import _get_all_permissions
from django.core.management import get_commands, load_command_class
from django.db.models import Model

from orchestra import backends, conf, tasks
from orchestra.definition.builder import StepOptions
from orchestra.definition.toolbox import ToolOptions
from orchestra.definition.wiring import Source
from orchestra.templatetags import orchestra as tags
from orchestra.workers.sweeps import SWEEPS
from tests.docs.pages import DOCS

SNAPSHOT = Path(__file__).with_name("surface.txt")
MODULES = ["", ".engine", ".models", ".exceptions", ".signals", ".testing", ".beat", ".admin"]
MODULES += [".inbox", ".metrics"]
# Of the models, template tags and templates, only what the manual lists.
MODELS = (DOCS / "reference/verbs.md").read_text().partition("## Models")[2]
GUIDES = "".join(page.read_text() for page in DOCS.glob("guides/*.md"))


def signature(name, function):
    parameters = inspect.signature(function).parameters.values()
    positional = [p for p in parameters if p.kind is not p.KEYWORD_ONLY]
    required = [p.name for p in parameters if p.default is p.empty and p.kind is p.KEYWORD_ONLY]
    yield f"{name} needs {sum(p.default is p.empty for p in positional)} {required}"
    for p in parameters:
        place = positional.index(p) if p in positional else "keyword"
        default = "" if p.default is p.empty else f"={p.default!r}"
        if p.name != "self":
            yield f"{name}({place}: {p.name}{default})"


def members(name, kind):
    if issubclass(kind, Model):
        line = next(
            (row for row in MODELS.splitlines() if row.startswith(f"| `{kind.__name__}`")), ""
        )
        for holder in (kind, kind.objects.all()):
            yield from (f"{name}.{n}" for n in dir(holder) if f"`{n}`" in line or f"`{n}(" in line)
        for choices in ("Status", "Kind"):
            yield from (f"{name}.{choices}.{c.name}={c.value}" for c in getattr(kind, choices, ()))
        return
    for base in (base for base in kind.__mro__ if base.__module__.startswith("orchestra")):
        for attribute, member in vars(base).items():
            member = getattr(member, "__func__", member)
            if attribute.startswith("_") and not (attribute == "__init__" and name.count(".") == 1):
                continue
            yield f"{name}.{attribute}"
            if inspect.isfunction(member) and member is inspect.unwrap(
                getattr(getattr(kind, attribute), "__func__", getattr(kind, attribute))
            ):
                yield from signature(f"{name}.{attribute}", member)


def surface():
    for module in (import_module(f"orchestra{suffix}") for suffix in MODULES):
        for name, value in ((f"{module.__name__}.{n}", getattr(module, n)) for n in module.__all__):
            yield name
            if inspect.isfunction(value):
                yield from signature(name, value)
            elif inspect.isclass(value):
                yield from members(name, value)
    yield from signature("Source.then", Source.then)
    yield from (f"step option {name}" for name in StepOptions.__annotations__)
    yield from (f"toolbox step option {name}" for name in ToolOptions.__annotations__)
    yield from (f"setting {name}={option.default!r}" for name, option in conf.OPTIONS.items())
    for name in (name for name, app in get_commands().items() if app == "orchestra"):
        command = load_command_class("orchestra", name)
        for action in command.create_parser("", name)._actions:
            flags = action.option_strings or [action.dest]
            if flags[-1] not in {*command.base_stealth_options, *DJANGOS}:
                yield f"command {name} {flags[-1]}"
    for model in apps.get_app_config("orchestra").get_models():
        yield from (f"permission {name}" for name, _ in _get_all_permissions(model._meta))
    yield from (f"orchestra.backends.{name}" for name in backends.__all__)
    yield from (f"sweep {name}" for name in SWEEPS)
    yield from (f"celery task {task.name}" for task in (tasks.work, tasks.sweep))
    for name in (name for name in tags.register.tags if f"{{% {name} " in GUIDES):
        yield from signature(f"template tag {name}", getattr(tags, name))
    for template in files("orchestra").joinpath("templates/orchestra").iterdir():
        if f"`{template.name}`" in GUIDES:
            yield f"template {template.name}"
    for urls in (import_module(f"orchestra.{part}.urls") for part in ("inbox", "api")):
        yield from (f"route {urls.app_name}:{url.name} {url.pattern}" for url in urls.urlpatterns)


DJANGOS = {"--help", "--version", "--verbosity", "--settings", "--pythonpath", "--traceback"}
DJANGOS |= {"--no-color", "--force-color", "--skip-checks"}


def test_nothing_that_was_offered_has_changed():
    assert set(SNAPSHOT.read_text().splitlines()) - set(surface()) == set()


def test_what_is_new_is_recorded():
    """Add the lines that this shows to the snapshot, once you mean to keep them for good."""
    assert set(surface()) - set(SNAPSHOT.read_text().splitlines()) == set()
