"""Follow the tutorial and the README in an empty folder, with whichever orchestra Python has.

It needs only the standard library, so CI can run it beside an installed wheel.
"""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
BROWSE = """
from django.contrib.auth.models import User
from django.test import Client
from orchestra.models import Instance
instance = Instance.objects.get(workflow="leave")
assert (instance.status, instance.subject.booking.days) == ("completed", 3)
client = Client(SERVER_NAME="localhost")
assert "password" in client.get("/", follow=True).text
client.force_login(User.objects.get(username="employee"))
assert "3 days for employee" in client.get("/requests/").text
"""
ADMIN = """
client.force_login(User.objects.get(username="manager"))
assert 'data-node="book"' in client.get(f"/admin/orchestra/instance/{instance.pk}/change/").text
from django.contrib.staticfiles.finders import find
assert find("orchestra/inbox.css")
"""
EXPENSES = {
    "models.py": "from leave.models import Leave as Expense\n",
    "bank.py": "def transfer(expense, key):\n    return key\n",
}
BEFORE_THE_README = """
from types import SimpleNamespace
from django.contrib.auth.models import User
from expenses.models import Expense
expense, manager = Expense.objects.get(), User.objects.get(username="manager")
request = SimpleNamespace(user=expense.person)
"""
AFTER_THE_README = """
from django.core.management import call_command
from orchestra.models import Instance
call_command("orchestra_worker", drain=True)
claim = Instance.objects.filter(workflow="expense").latest("pk")
assert claim.status == "completed"
assert claim.events.filter(kind="step_completed", node="pay").exists()
"""


def blocks(page):
    return re.findall(r"```(\w+)\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


class Site:
    def __init__(self, folder):
        self.folder = Path(folder)
        self.environment = {k: v for k, v in os.environ.items() if k != "DJANGO_SETTINGS_MODULE"}
        self.environment["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"

    def run(self, *command):
        subprocess.run(command, cwd=self.folder, env=self.environment, check=True)

    def append(self, name, text):
        (path := self.folder / name).parent.mkdir(exist_ok=True)
        with path.open("a") as file:
            file.write(f"\n{text}")

    def follow(self, language, code):
        if language == "sh":
            self.run("sh", "-ec", code)
        elif replaced := re.match(r"# (\S+\.py): replace", code):
            (self.folder / replaced[1]).write_text(code)
        elif named := re.match(r"# (\S+\.py)", code):
            self.append(named[1], code)
        else:
            self.run(sys.executable, "manage.py", "shell", "-c", code)


def copy_for_type_checkers(site, folder):
    """Copy the tutorial's project, with modules for its shell sessions and its first workflow."""
    shutil.copytree(site.folder, folder)
    for number, (language, code) in enumerate(blocks("docs/tutorial.md")):
        is_replaced = code.startswith("# leave/workflows.py\n")
        if language == "python" and (is_replaced or not code.startswith("# ")):
            Path(folder, f"block_{number}.py").write_text(code)
    for path in (ROOT / "tests/site").glob("typed_*.py"):
        shutil.copy(path, folder)


def main(folder, folder_for_types=None):
    site = Site(folder)
    for block in blocks("docs/tutorial.md"):
        site.follow(*block)
    site.follow("python", BROWSE + ADMIN)
    if folder_for_types:
        copy_for_type_checkers(site, folder_for_types)

    # The README's example, on a site that has no admin.
    for name, text in EXPENSES.items():
        site.append(f"expenses/{name}", text)
    site.append("mysite/settings.py", "INSTALLED_APPS = [*INSTALLED_APPS[1:], 'expenses']")
    urls = site.folder / "mysite/urls.py"
    urls.write_text(re.sub(r"(?m)^.*admin.*$", "", urls.read_text()))
    nodes, graph, function, verbs = (code for kind, code in blocks("README.md") if kind == "python")
    for wiring in (graph, function):
        (site.folder / "expenses/workflows.py").write_text(nodes + wiring)
        site.follow("python", BEFORE_THE_README + verbs + AFTER_THE_README + BROWSE)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(*sys.argv[1:] or [scratch])
