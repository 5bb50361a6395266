"""The editor, publishing and the releases, through their pages."""

import pytest
from bs4 import BeautifulSoup
from django import forms
from django.urls import reverse
from django.utils import formats

from orchestra import Toolbox, engine
from orchestra.designs import blueprint as parts
from orchestra.designs.blueprint import People
from orchestra.models import Design
from tests.designs.helpers import MANAGERS, Sketch, open_tasks, question
from tests.designs.test_tables import with_table
from tests.factories import UserFactory

AUTHOR = ("add_design", "change_design", "delete_design")


def inputs_of(form):
    found = {}
    for one in form.select("input[name], select, textarea"):
        if one.name == "select":
            value = (one.select_one("[selected]") or one.select_one("option"))["value"]
        elif one.get("type") in ("checkbox", "radio") and not one.has_attr("checked"):
            continue
        else:
            default = "on" if one.get("type") == "checkbox" else one.text.removeprefix("\n")
            value = one.get("value", default)
        found.setdefault(one["name"], []).append(value)
    return found


class Pages:
    """Posts a page's form as a browser would, with some of its inputs changed."""

    def __init__(self, client, design):
        self.client, self.design = client, design

    def url(self, page="change", *arguments):
        return reverse(f"admin:orchestra_design_{page}", args=[self.design.pk, *arguments])

    def open(self, url):
        return BeautifulSoup(self.client.get(url).text, "html.parser")

    def inputs(self, url, form):
        return inputs_of(self.open(url).select_one(form))

    def post(self, url, form, **changes):
        return self.client.post(url, self.inputs(url, form) | changes)

    def save(self, node, **changes):
        return self.post(f"{self.url()}?node={node}", "form[data-keeps]", **changes)

    def add(self, kind, node="start", exit="next", **changes):
        url = f"{self.url()}?node={node}&exit={exit}"
        return self.post(url, ".orchestra-menu", do=kind, **changes)

    def publish(self, **changes):
        return self.post(self.url("publish"), ".orchestra-side form", **changes)

    @property
    def draft(self):
        self.design.refresh_from_db()
        return parts.read(self.design.draft)


def error_of(response):
    assert response.status_code == 400
    return BeautifulSoup(response.text, "html.parser").select_one("#orchestra-error").text


@pytest.fixture
def tools():
    tools = Toolbox("office")

    class FolderForm(forms.Form):
        folder = forms.CharField(max_length=5, initial="Misc")

    @tools.step(settings=FolderForm)
    def archive(ctx, folder): ...

    return tools


@pytest.fixture
def sketch(tools, manager):
    sketch = Sketch(toolbox=tools).ask(question("days", "number"))
    return sketch.add("approval", people=MANAGERS)


@pytest.fixture
def pages(client, log_in, sketch):
    log_in(*AUTHOR, "publish_design")
    return Pages(client, sketch.save())


@pytest.mark.parametrize("pattern", ["approval", "two_levels", "checklist", "blank"])
def test_a_new_design_opens_in_the_editor(client, log_in, pattern):
    log_in(*AUTHOR)
    given = {"label": "Überstunden <b>", "pattern": pattern, "toolbox": "basic"}
    page = client.post(reverse("admin:orchestra_design_add"), given, follow=True)
    assert Design.objects.get().name == "uberstunden-b"
    assert "Überstunden &lt;b&gt;" in page.text
    assert "<b>" not in BeautifulSoup(page.text, "html.parser").h1.decode_contents()


def test_each_kind_of_step_can_be_added_and_its_untouched_panel_changes_nothing(pages):
    offers = pages.open(f"{pages.url()}?node=start&exit=next").select(".orchestra-menu button")
    assert len(offers) == 11
    for offer in sorted(offers, key=lambda button: button["value"] == "end"):
        assert pages.add(offer["value"]).status_code == 302
    before = pages.draft
    for node in before.nodes:
        assert pages.save(node.id).status_code == 302
    assert pages.draft == before


def test_a_panel_saves_people_times_and_text(pages, user):
    given = {"people_add": f"users:{user.pk}", "due": "3", "instructions": "Look\r\nclosely."}
    pages.save("approval", label="Review", **given)
    node = pages.draft.node("approval")
    assert node.people == People(groups=("managers",), users=(str(user.pk),))
    assert node.due == parts.Time(amount=3, unit="working_days")
    assert node.instructions == "Look\nclosely."
    assert node.label == "Review"


def test_a_condition_is_built_row_by_row(pages):
    pages.add("choice")
    choice = pages.draft.start.exits[0].to
    pages.save(choice, way_1_new="days")
    pages.save(choice, way_1_1_comparison="at_least", way_1_1_value="2.5")
    diagram = pages.open(pages.url()).select_one(".orchestra-canvas").text
    assert f"Days is at least {formats.localize(2.5)}" in diagram


def test_a_condition_on_a_tables_result_offers_the_results(pages, sketch):
    with_table("Days\tLevel\n< 5\tLow\n5\tHigh\n> 5\thigh", sketch).add("choice").save()
    pages.save("choice", way_1_new="level")
    options = pages.open(f"{pages.url()}?node=choice").select("#id_way_1_1_value option")
    assert [option["value"] for option in options] == ["", "Low", "High"]


def test_an_empty_branch_links_to_adding_a_step(pages, sketch):
    sketch.add("parallel").save()
    link = pages.open(f"{pages.url()}?node=parallel").find("a", string="Add a step")
    assert pages.open(link["href"]).select(".orchestra-menu button")


def test_the_shape_at_which_paths_meet_is_named_so(pages, sketch):
    sketch.add("choice").save()
    titles = [title.text for title in pages.open(pages.url()).select("[data-node] title")]
    assert "Paths meet" in titles


def test_a_new_design_says_what_each_toolbox_offers(pages):
    assert "Also offers “Archive”." in pages.open(reverse("admin:orchestra_design_add")).text


def test_undo_and_redo_take_an_edit_back_and_forth(pages):
    before = pages.draft
    pages.save("approval", do="remove")
    removed = pages.draft
    pages.post(pages.url(), ".orchestra-history", do="undo")
    assert pages.draft == before
    pages.post(pages.url(), ".orchestra-history", do="redo")
    assert pages.draft == removed != before


def test_a_stale_save_changes_nothing_and_keeps_what_was_typed(pages):
    url = f"{pages.url()}?node=approval"
    stale = pages.inputs(url, "form[data-keeps]") | {"label": "Mine"}
    pages.add("task")
    theirs = pages.draft
    refused = pages.client.post(url, stale)
    assert "changed meanwhile" in error_of(refused)
    assert 'value="Mine"' in refused.text
    assert pages.draft == theirs


def test_a_second_click_adds_no_second_step(pages):
    url = f"{pages.url()}?node=start&exit=next"
    click = pages.inputs(url, ".orchestra-menu") | {"do": "task"}
    assert [pages.client.post(url, click).status_code for _click in range(2)] == [302, 400]
    assert sum(node.kind == "task" for node in pages.draft.nodes) == 1


@pytest.mark.parametrize(
    "forged",
    [
        {"people_add": "users:999999"},
        {"people_add": "functions:os.system"},
        {"people": ["groups:admins"]},
        {"to_on_approve": "nowhere"},
        {"due": "1e9"},
        {"due": "1", "due_unit": "years"},
        {"label": "x" * 201},
        {"label": "a\0b"},
        {"do": "drop table"},
    ],
    ids=str,
)
def test_a_forged_field_is_refused_and_changes_nothing(pages, forged):
    before = pages.draft
    assert error_of(pages.save("approval", **forged))
    assert pages.draft == before


@pytest.mark.parametrize("kind", ["step:os.system", "call", "merge", "start", ""])
def test_a_step_that_is_not_offered_is_refused(pages, kind):
    before = pages.draft
    assert error_of(pages.add(kind)) == "The site does not offer that step."
    assert pages.draft == before


def test_a_tools_settings_are_checked_by_its_own_form(pages):
    pages.add("step:archive")
    step = pages.draft.start.exits[0].to
    assert pages.draft.node(step).settings == {"folder": ("Misc",)}
    pages.save(step, **{"settings-folder": "Far too long"})
    assert "at most 5 characters" in error_of(pages.publish())


def test_with_many_users_one_is_found_by_typing(pages, monkeypatch):
    monkeypatch.setattr("orchestra.admin.designer.picking.MAX_LISTED", 1)
    wanted = UserFactory(username="buyer")
    pages.save("approval", people_find="BUYER")
    assert pages.draft.node("approval").people.users == (str(wanted.pk),)


def test_publishing_tells_what_changes_and_how_many_are_under_way(pages, sketch, user):
    pages.publish(note="First")
    engine.start("leave", by=user)
    sketch.add("approval", "legal", label="Legal review", people=MANAGERS).save()
    side = pages.open(pages.url("publish")).select_one(".orchestra-side").text
    assert "“Legal review” is added after “Approval”." in side
    assert "1 request is under way" in side


def test_a_draft_that_changed_after_it_was_looked_at_is_not_published(pages, sketch):
    seen = pages.inputs(pages.url("publish"), ".orchestra-side form")
    sketch.change("approval", people=People(requester=True), excluded=People()).save()
    assert "changed meanwhile" in error_of(pages.client.post(pages.url("publish"), seen))
    assert not pages.design.releases.exists()


def test_an_earlier_release_is_made_active_again(pages, sketch, user):
    pages.publish()
    sketch.change("approval", label="Review").publish()
    pages.post(pages.url("release", 1), ".orchestra-side form", do="activate", reason="Too soon")
    assert open_tasks(engine.start("leave", by=user)) == ["Approval"]
    assert "Too soon" in pages.open(pages.url("releases")).text


def test_live_requests_are_moved_to_the_new_release_after_a_preview(pages, log_in, sketch, user):
    pages.publish()
    instance = engine.start("leave", by=user)
    release = sketch.add("task", "file", people=MANAGERS).publish()
    log_in("publish_design", "view_instance", "migrate_instance")
    offer = pages.open(pages.url("releases")).select_one("form.orchestra-note")
    chosen = pages.inputs(pages.url("releases"), "form.orchestra-note")
    preview = BeautifulSoup(pages.client.post(offer["action"], chosen).text, "html.parser")
    instance.refresh_from_db()
    assert instance.version_id != release.version_id
    confirmation = inputs_of(preview.select_one(".orchestra-confirm"))
    pages.client.post(offer["action"], confirmation | {"confirmed": "yes"})
    instance.refresh_from_db()
    assert instance.version_id == release.version_id


def test_a_publisher_who_may_not_migrate_is_offered_no_move(pages, log_in, sketch, user):
    pages.publish()
    instance = engine.start("leave", by=user)
    sketch.add("task", "file", people=MANAGERS).publish()
    log_in("publish_design")
    page = pages.client.get(pages.url("releases")).text
    assert "An operator can move them." in page
    assert str(instance.pk) not in page


def test_editing_and_publishing_are_separate_permissions(pages, log_in):
    seen = pages.inputs(pages.url("publish"), ".orchestra-side form")
    log_in(*AUTHOR)
    assert pages.client.post(pages.url("publish"), seen).status_code == 403
    log_in("publish_design")
    assert pages.save("approval", label="Mine").status_code == 403
    assert pages.client.post(pages.url("publish"), seen).status_code == 302


def test_only_a_design_that_was_never_published_can_be_deleted(pages):
    unpublished = Pages(pages.client, Sketch("other").save())
    pages.publish()
    for one in (pages, unpublished):
        one.client.post(one.url("delete"), {"revision": one.design.revision})
    assert Design.objects.get() == pages.design


def test_a_copy_has_a_name_of_its_own(pages):
    pages.client.post(pages.url("copy"), {"label": "Leave"})
    assert sorted(Design.objects.values_list("name", flat=True)) == ["leave", "leave-2"]


def test_an_authors_text_stays_text_on_every_page(pages, sketch):
    markup = "<script>alert(1)</script>"
    pages.publish(note=markup)
    sketch.change("approval", label=markup, instructions=markup).ask(question("x", label=markup))
    sketch.save()
    urls = [pages.url(name) for name in ("change", "publish", "releases", "files", "copy")]
    for url in (
        *urls,
        f"{urls[0]}?node=approval",
        f"{urls[0]}?node=start",
        pages.url("release", 1),
    ):
        assert markup not in pages.client.get(url).text
