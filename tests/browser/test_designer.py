"""An author builds, tries, publishes, changes and rolls back a design, and people use it.

CI runs this file under each admin theme too.
"""

import pytest
from django.apps import apps
from playwright.sync_api import expect

from project.demo import people
from tests.browser.conftest import check_page
from tests.designs.helpers import MANAGERS, Sketch, question

pytestmark = pytest.mark.slow

DESIGNS = "/admin/orchestra/design/"


class Author:
    """Works the editor. With no script, a choice in a list counts only once it is saved."""

    def __init__(self, page, has_scripts):
        self.page, self.has_scripts = page, has_scripts
        self.designer = page.locator("#orchestra-designer")

    def settle(self):
        self.page.wait_for_load_state()
        expect(self.page.locator("#orchestra-designer[aria-busy]")).to_have_count(0)

    def press(self, name, role="button", **options):
        self.designer.get_by_role(role, name=name, **{"exact": True} | options).first.click()
        self.settle()

    def follow(self, name):
        self.press(name, "link")

    def open_step(self, name):
        self.page.locator(".orchestra-canvas a").filter(has_text=name).first.click()
        self.settle()

    def choose(self, label, option):
        self.designer.get_by_label(label, exact=True).select_option(label=option)
        self.settle() if self.has_scripts else self.press("Save")

    def add(self, kind, path):
        self.page.get_by_label(f"on the path “{path}”").click()
        self.settle()
        self.press(kind, exact=False)

    def publish(self):
        self.follow("Publish")
        self.check()
        self.press("Publish")
        expect(self.page.get_by_text("is published")).to_be_visible()

    def check(self):
        if self.has_scripts:  # axe-core is a script too.
            check_page(self.page, within="#orchestra-designer")


def ask_for_leave(page, days):
    page.goto("/inbox/new/leave/")
    page.get_by_label("What is it about?").fill(f"{days} days off")
    page.get_by_label("How many days?").fill(str(days))
    page.get_by_label("How many days?").press("Enter")
    page.wait_for_url("**/requests/*/")


def approve(page, days):
    page.goto("/inbox/")
    page.locator("main").get_by_role("link").filter(has_text="approval").first.click()
    expect(page.locator("main")).to_contain_text(f"{days} days off")
    page.get_by_role("button", name="Approve", exact=True).click()


@pytest.mark.parametrize("has_scripts", [True, False], ids=["with scripts", "without scripts"])
def test_a_design_from_its_first_draft_to_a_rollback(visit, has_scripts):
    if not has_scripts and apps.is_installed("unfold"):
        pytest.skip("Without scripts, Unfold shows not even its login form.")
    options = {"java_script_enabled": has_scripts, "viewport": {"width": 1400, "height": 900}}
    page = visit("operator", DESIGNS, **options)
    author = Author(page, has_scripts)
    page.get_by_role("link", name="New design").click()
    author.check()
    page.get_by_label("What is it called?").fill("Leave")
    author.press("Begin")

    author.open_step("Manager’s approval")
    author.choose("Add to “Who approves”", "Managers")
    author.check()
    author.follow("Close")
    author.follow("The request’s form")
    author.follow("Change the questions")
    page.get_by_label("Add a question").fill("How many days?")
    page.get_by_role("radio", name="Number").check(force=True)
    author.press("Add the question")
    expect(page.frame_locator("iframe").get_by_label("How many days?")).to_be_visible()
    author.check()

    author.follow("Try it")
    page.get_by_label("Requested by").select_option(str(people.get("employee").pk))
    page.get_by_label("What is it about?").fill("A trip")
    page.get_by_label("How many days?").fill("20")
    author.press("Start the trial")
    author.check()
    author.press("Approve")
    page.get_by_label("Name of the trial").fill("Long leave")
    author.press("Save the trial")
    author.publish()

    employee, manager = (visit(role, "/inbox/", **options) for role in ("employee", "manager"))
    ask_for_leave(employee, 12)

    author.follow("Design")
    author.add("Choice", "Approved")
    author.choose("Choose what to test…", "How many days?")
    page.get_by_label("Value of condition 1").fill("10")
    author.press("Save")
    author.check()
    author.add("Approval", "How many days? is more than 10")
    page.get_by_label("Name", exact=True).fill("Director’s approval")
    author.choose("Add to “Who approves”", "Directors")
    author.follow("Publish")
    expect(author.designer).to_contain_text("“Director’s approval” is added after “Choice”")
    expect(author.designer).to_contain_text("1 request is under way")
    author.designer.get_by_role("checkbox").check()  # The trial now waits for a director.
    author.press("Publish")
    author.check()

    approve(manager, 12)
    employee.reload()
    expect(employee.locator("main")).not_to_contain_text("Director’s approval")
    ask_for_leave(employee, 15)
    approve(manager, 15)
    employee.reload()
    expect(employee.locator("main")).to_contain_text("Director’s approval")

    author.follow("Release 1")
    author.check()
    author.press("Make it active")
    ask_for_leave(employee, 18)
    approve(manager, 18)
    employee.reload()
    expect(employee.locator("main")).not_to_contain_text("Director’s approval")


def test_typing_is_saved_on_the_way_to_another_step_and_can_be_undone_on_a_phone(visit):
    sketch = Sketch().ask(question("days", "number")).add("approval", people=MANAGERS)
    design = sketch.add("task", "file", people=MANAGERS).save()
    page = visit(
        "operator", f"{DESIGNS}{design.pk}/change/", viewport={"width": 390, "height": 800}
    )
    author = Author(page, has_scripts=True)
    author.open_step("Approval")
    page.get_by_label("Name", exact=True).fill("Review")
    author.open_step("File")
    expect(page.locator(".orchestra-canvas")).to_contain_text("Review")
    author.check()
    page.keyboard.press("Control+z")
    expect(page.locator(".orchestra-canvas")).to_contain_text("Approval")


def test_choosing_a_file_fills_in_no_other_input(visit):
    page = visit("operator", f"{DESIGNS}import/")
    page.get_by_label("Files").set_input_files(__file__)
    expect(page.get_by_label("Process")).to_have_value("")


def test_a_wide_diagram_stays_whole_from_step_to_step(visit):
    sketch = Sketch()
    for number in range(12):
        sketch.add("task", f"task_{number}", people=MANAGERS)
    page = visit("operator", f"{DESIGNS}{sketch.save().pk}/change/")
    page.get_by_label("Show the whole diagram").check()
    Author(page, has_scripts=True).open_step("Start")
    expect(page.locator("[data-node=task_11]")).to_be_in_viewport()
