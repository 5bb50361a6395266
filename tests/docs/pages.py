"""Run the code blocks of a page of the manual, as a site that had copied them would.

A test picks a block by some words of its first line, which may be a comment that names its file.
"""

import ast
import re
import shlex
import sys
from dataclasses import dataclass
from io import StringIO
from pathlib import Path
from string import Template
from types import ModuleType
from unittest.mock import Mock

from django.apps import apps
from django.core.management import CommandError, call_command

DOCS = Path(__file__).resolve().parents[2] / "docs"


@dataclass(frozen=True)
class Block:
    language: str
    line: int
    code: str

    @property
    def title(self):
        return self.code.partition("\n")[0]

    @property
    def filename(self):
        named = re.match(r"\W+ ([\w/]+\.\w+)", self.title)
        return named[1] if named else None

    @property
    def is_another_librarys(self):
        return self.title.startswith("# Before, with ")


def blocks_of(path):
    text = path.read_text(encoding="utf-8")
    return [
        Block(found[1], text.count("\n", 0, found.start(2)), found[2])
        for found in re.finditer(r"(?ms)^```(\w*)\n(.*?)^```$", text)
    ]


def page_of(test_file):
    name = test_file.stem.removeprefix("test_").replace("_", "-")
    return DOCS / test_file.parent.name / f"{name}.md"


class Page:
    """The example site's models are importable by their app's name, as in `orders.models`."""

    def __init__(self, path, folder, monkeypatch, settings):
        self.path, self.folder = path, folder
        self._monkeypatch, self._settings = monkeypatch, settings
        self._blocks = blocks_of(path)
        self._ran = set()
        self._modules = {}
        monkeypatch.chdir(folder)
        for app in apps.get_app_configs():
            if app.name.startswith("project.") and app.models_module:
                self._install(f"{app.label}.models", app.models_module)

    def stand_in(self, name, *functions):
        """Provide the module through which the page reaches the outside world."""
        return self._install(name, Mock(spec=functions))

    def run(self, title, **given):
        """Execute a Python block, and give it as a module that later blocks can import.

        `given` holds the names that the block takes for granted, such as `flow` or `request`.
        """
        block = self._take(title)
        name = (block.filename or "shell").removesuffix(".py").replace("/", ".")
        module = ModuleType(name)
        vars(module).update(given)
        module.__file__ = str(self.folder / (block.filename or "shell"))
        # The blank lines make a traceback point at the right line of the page.
        exec(compile("\n" * block.line + block.code, self.path, "exec"), vars(module))
        if name == "settings":
            for setting in vars(module).keys() & {"ORCHESTRA", "TASKS"}:
                setattr(self._settings, setting, getattr(module, setting))
        if name == "urls":
            self._settings.ROOT_URLCONF = name
        return self._install(name, module)

    async def run_in_a_function(self, title, **given):
        """Execute a block that awaits, as a part of the coroutine that calls this."""
        block = self._take(title)
        source = "\n" * block.line + block.code
        await eval(compile(source, self.path, "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT), given)

    def read(self, title):
        """Give the text of a block that the test runs or compares by its own means."""
        return self._take(title).code

    def save(self, title):
        """Write a block to the file that it names."""
        block = self._take(title)
        path = self.folder / block.filename
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(block.code, encoding="utf-8")
        if block.language == "django":
            templates = self.folder / Path(block.filename).parts[0] / "templates"
            [engine] = self._settings.TEMPLATES
            self._settings.TEMPLATES = [engine | {"DIRS": [templates, *engine["DIRS"]]}]
        return path

    def shell(self, title, **environment):
        """Run a block of `manage.py` commands in this process, and give what they printed.

        As when they are typed, each runs even if another has failed. The last failure is raised.
        """
        printed, failure = StringIO(), None
        for line in self._take(title).code.splitlines():
            if line.startswith("#"):
                continue
            command, _, target = Template(line).substitute(environment).partition(" > ")
            python, script, *arguments = shlex.split(command, comments=True)
            assert (python, script) == ("python", "manage.py")
            output = StringIO() if target else printed
            try:
                call_command(*arguments, stdout=output, stderr=printed)
            except CommandError as error:
                failure = error
            if target:
                (self.folder / target).write_text(output.getvalue(), "utf-8", newline="")
        if failure:
            raise CommandError(f"{printed.getvalue()}{failure}") from failure
        return printed.getvalue()

    def assert_every_block_ran(self):
        ours = [block for block in self._blocks if not block.is_another_librarys]
        left = [block.title for block in ours if block not in self._ran]
        assert not left, f"{self.path.name} has blocks that were never run: {left}"

    def _take(self, title):
        found = [block for block in self._blocks if title in block.title]
        assert len(found) == 1, f"{len(found)} blocks of {self.path.name} have {title!r} on top."
        self._ran.add(found[0])
        return found[0]

    def _install(self, name, module):
        self._modules[name] = module
        self._monkeypatch.setitem(sys.modules, name, module)
        package, _, last = name.rpartition(".")
        if package:
            parent = self._modules.get(package) or self._install(package, ModuleType(package))
            setattr(parent, last, module)
        return module
