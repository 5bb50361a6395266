"""Tenants with designs of one name share nothing, and an instance keeps its release."""

from functools import partial
from io import StringIO

import pytest
from django.core.management import CommandError, call_command
from django.urls import reverse

from orchestra import Toolbox, Workflow, engine
from orchestra.designs import edits
from orchestra.designs.blueprint import START, Time
from orchestra.designs.patterns import PATTERNS
from orchestra.designs.source import releases
from orchestra.exceptions import AlreadyRunning, Conflict, InvalidInput, NotFound
from orchestra.models import Design, Instance, Message
from orchestra.workers.sweeps import SWEEPS, runner
from tests.admin.console import ROOT, confirm, listed, page_of, repair_url
from tests.designs import tenancy
from tests.designs.helpers import MANAGERS, Sketch, open_tasks
from tests.designs.tenancy import staff
from tests.helpers import fresh, status, writes_nothing
from tests.testapp.models import Note

pytestmark = pytest.mark.django_db


@pytest.fixture
def site(settings, workflows):
    settings.ORCHESTRA = tenancy.SETTINGS
    return tenancy.Site()


@pytest.fixture
def both(site):
    """An instance of each tenant's own design."""
    site.publish("acme", "apple")
    site.publish("globex", "grape")
    return start("acme"), start("globex")


def start(tenant, **options):
    return engine.start("leave", tenant=tenant, **options)


def run(*arguments):
    call_command(*arguments, stdout=(out := StringIO()), stderr=out)
    return out.getvalue()


def test_a_copy_takes_over_once_published_and_its_retirement_refuses_only_its_tenant(site):
    site.publish("", "shared")
    copy = site.sketch("acme", "apple").save()
    assert open_tasks(start("acme")) == ["Check shared"]
    engine.publish(copy)
    assert open_tasks(start("acme")) == ["Check apple"]
    engine.retire(copy)
    with pytest.raises(NotFound, match="is retired"):
        start("acme")
    assert open_tasks(start("globex")) == ["Check shared"]


def test_a_copy_outlives_the_shared_design(site):
    shared = site.publish("", "shared").design
    site.publish("acme", "apple")
    engine.retire(shared)
    assert open_tasks(start("acme")) == ["Check apple"]


@pytest.mark.parametrize(("first", "second"), [("", "acme"), ("acme", "")])
def test_a_shared_design_and_its_copies_have_one_toolbox(site, first, second):
    site.publish(first, "apple")
    notes = Toolbox("notes", subject=Note)
    with writes_nothing(), pytest.raises(Conflict, match="has another toolbox"):
        Sketch(tenant=second, toolbox=notes).save()


def test_two_tenants_designs_of_one_name_may_have_different_toolboxes(site):
    site.publish("acme", "apple")
    assert Sketch(tenant="globex", toolbox=Toolbox("notes", subject=Note)).save().toolbox == "notes"


def test_another_tenant_can_neither_start_a_design_nor_learn_its_name(site):
    design = site.publish("acme", "apple").design
    with pytest.raises(NotFound) as refusal:
        engine.start("leaves", tenant="globex")
    assert "'leave'" not in str(refusal.value)
    for workflow in ("leave", design):
        with pytest.raises(NotFound):
            engine.start(workflow, tenant="globex")


def test_keys_are_each_tenants_own(both):
    keys = {"unique_key": "u", "idempotency_key": "i"}
    first = start("acme", **keys)
    assert start("globex", **keys) != first
    assert start("acme", **keys) == first
    with pytest.raises(AlreadyRunning):
        start("acme", unique_key="u")


def test_a_start_that_is_repeated_after_a_retirement_gets_its_instance(site, client):
    design = site.publish("acme", "apple").design
    client.force_login(staff("acme"))
    post = partial(client.post, "/api/instances/", {"workflow": "leave"}, "application/json")
    keyed = {"headers": {"Idempotency-Key": "i"}}
    by_the_verb, by_the_route = start("acme", idempotency_key="v"), post(**keyed).json()["id"]
    engine.retire(design)
    assert start("acme", idempotency_key="v") == by_the_verb
    assert post(**keyed).json()["id"] == by_the_route
    assert post().status_code == 404


def test_a_batch_gives_each_start_its_tenants_design(both, workflows):
    engine.start_many("leave", [{"tenant": "acme"}, {"tenant": "globex"}])
    workflows.drain()
    new = Instance.objects.order_by("pk")[2:]
    assert [open_tasks(one) for one in new] == [["Check apple"], ["Check grape"]]


def test_a_message_starts_only_its_own_tenants_design(site, workflows):
    site.sketch("", "shared").change(START, message="sick").publish()
    site.sketch("acme", "apple").change(START, message="tired").publish()
    for tenant in ("acme", "globex"):
        for name in ("sick", "tired"):
            engine.send(name, tenant=tenant)
    workflows.drain()
    started = Message.objects.filter(instance__isnull=False)
    assert {(one.tenant, one.name, *open_tasks(one.instance)) for one in started} == {
        ("acme", "tired", "Check apple"),
        ("globex", "sick", "Check shared"),
    }


def test_a_call_reaches_the_callers_tenant_and_waits_out_a_retirement(site, workflows):
    site.publish("", "shared", "check")
    own = site.publish("acme", "apple", "check")
    Sketch(toolbox=site.tools).add("call", workflow="check").publish()
    engine.retire(own.design)
    assert open_tasks(start("globex").children.get()) == ["Check shared"]
    caller = start("acme")
    assert "is retired" in caller.incidents.get().message
    engine.activate(own)
    engine.retry(caller.incidents.get())
    assert open_tasks(caller.children.get()) == ["Check apple"]


def scheduled(site, tenant, word):
    return site.sketch(tenant, word).change(START, cron="0 * * * *", zone="UTC").publish()


def test_each_tenants_schedule_starts_its_own_design_until_that_is_retired(site, workflows):
    acme, _ = scheduled(site, "acme", "apple"), scheduled(site, "globex", "grape")
    workflows.advance(hours=1)
    engine.retire(acme.design)
    workflows.advance(hours=1)
    started = sorted((one.tenant, *open_tasks(one)) for one in Instance.objects.all())
    assert started == [("acme", "Check apple"), *[("globex", "Check grape")] * 2]


def test_a_schedule_counts_from_publishing_though_no_sweep_ran_then(site, workflows):
    workflows._move_to(site.managers["acme"].date_joined.replace(year=2100, minute=30))
    scheduled(site, "acme", "apple")
    workflows._clock.shift(3600)
    runner.run(SWEEPS["schedules"])
    assert Instance.objects.count() == 1


def test_a_designs_schedule_does_not_start_code_that_has_taken_its_name(site, workflows):
    scheduled(site, "acme", "apple")
    flow = Workflow("leave")
    flow.begin.then(flow.wait("w"))
    workflows.advance(hours=1)
    assert not Instance.objects.exists()


def test_the_sweeps_load_a_release_only_for_a_task_whose_subject_has_gone(site, workflows):
    tools = Toolbox("notes", subject=Note, groups=["managers"])
    Sketch(tenant="acme", toolbox=tools).add("approval", people=MANAGERS, need="all").publish()
    instance = start("acme", subject=Note.objects.create(), by=staff("acme"))
    releases.forget()
    workflows.drain()
    assert not releases._cache
    Note.objects.all().delete()
    workflows.drain()
    assert instance.incidents.open().exists()


def test_a_pause_is_of_a_name_so_it_takes_no_tenants_design(site):
    shared, own = site.publish("", "shared").design, site.publish("acme", "apple").design
    with pytest.raises(InvalidInput, match="every tenant's"):
        engine.pause(workflow=own)
    engine.pause(workflow=shared, starts=True)
    with pytest.raises(Conflict, match="is paused"):
        start("acme")
    assert engine.unpause(workflow=shared)


def test_cancelling_all_of_a_design_spares_the_other_tenant(site, both):
    assert engine.cancel_all(site.sketch("acme", "apple").save()) == 1
    later = start("acme")
    run("orchestra_cancel", "--all", "leave", "--tenant", "acme")
    assert [status(one) for one in (*both, later)] == ["cancelled", "running", "cancelled"]


def test_an_instance_is_never_migrated_to_another_tenants_release(site, both):
    theirs = site.publish("globex", "guava")
    for target in (theirs, theirs.version, theirs.number):
        with pytest.raises(NotFound):
            engine.migrate(both[0], to=target)


@pytest.mark.parametrize(("ours", "theirs"), [("acme", "globex"), ("globex", "acme")])
def test_the_preview_of_a_migration_to_a_number_shows_the_tenants_own_release(
    site, both, client, ours, theirs
):
    site.publish("acme", "acme")
    site.publish("globex", "globex")
    client.force_login(staff(ours))
    page = client.get(repair_url(Instance.objects.get(tenant=ours), "migrate"))
    preview = confirm(client, page, to=2)
    assert "Check the new preview" in preview
    assert f"Check {ours}" in preview
    assert theirs not in preview


def test_a_number_in_the_migrate_command_is_one_designs(site):
    site.publish("", "shared")
    on_the_shared = start("acme")
    site.publish("globex", "grape")
    theirs = start("globex")
    site.publish("globex", "guava")
    with pytest.raises(CommandError, match="give --tenant"):
        run("orchestra_migrate", "leave", "--to", "2")
    site.publish("", "second")
    run("orchestra_migrate", "leave", "--to", "2")
    assert [open_tasks(one) for one in (on_the_shared, theirs)] == [
        ["Check second"],
        ["Check grape"],
    ]
    site.publish("acme", "apple")
    run("orchestra_migrate", "leave", "--to", "1", "--tenant", "acme")
    assert open_tasks(on_the_shared) == ["Check apple"]


def test_one_tenants_retirement_does_not_stop_the_migration_of_the_others(site, both):
    engine.retire(site.publish("acme", "apricot").design)
    site.publish("globex", "guava")
    with pytest.raises(CommandError):
        run("orchestra_migrate", "leave")
    assert [open_tasks(one) for one in both] == [["Check apple"], ["Check guava"]]


def test_an_instance_keeps_its_releases_form_and_labels_until_it_is_migrated(site, both, client):
    instance, manager = both[0], site.managers["acme"]
    site.publish("acme", "apricot")
    client.force_login(manager)

    def task_page():
        return client.get(reverse("orchestra:task", args=[instance.tasks.open().get().pk])).text

    page = task_page()
    assert "Check apple" in page
    assert 'name="note_apple"' in page
    assert "apricot" not in page
    engine.migrate(instance)
    page = task_page()
    assert "Check apricot" in page
    assert 'name="note_apricot"' in page
    engine.complete(instance.tasks.open().get(), data={"note_apricot": "x"}, by=manager)
    assert fresh(instance).variables["note_apricot"] == "x"


def test_no_page_or_route_shows_a_tenant_the_others_words(site, both, client):
    site.publish("globex", "grape", "grapes")
    client.force_login(staff("acme"))
    instance, manager = both[0], site.managers["acme"]
    lists = ("instance", "task", "token", "workflowversion", "design")
    pages = [reverse(f"admin:orchestra_{name}_changelist") for name in lists]
    pages += [reverse("admin:orchestra_start"), reverse("admin:orchestra_insight", args=["leave"])]
    pages += [
        reverse("admin:app_list", args=["orchestra"]),
        reverse("admin:orchestra_instance_change", args=[instance.pk]),
        reverse("admin:orchestra_workflowversion_change", args=[instance.version_id]),
    ]
    texts = {page: client.get(page).text for page in pages}
    client.force_login(manager)
    pages = ["/inbox/", "/inbox/new/", "/inbox/new/leave/", "/api/tasks/", "/api/forms/"]
    texts |= {page: client.get(page).text for page in pages}
    assert [page for page, text in texts.items() if "grape" in text.lower()] == []
    assert [page for page, text in texts.items() if "apple" not in text] == []


def test_a_new_designs_name_tells_nothing_of_another_tenants(site, client):
    site.publish("globex", "grape")
    client.force_login(staff("acme"))
    given = {"label": "Leave", "pattern": next(iter(PATTERNS)), "toolbox": "tools"}
    client.post(reverse("admin:orchestra_design_add"), given)
    assert Design.objects.get(tenant="acme").name == "leave"


def test_a_search_does_not_find_a_shared_design_by_its_draft(site, client):
    shared = site.publish("", "shared").design
    site.sketch("", "unreleased").save()
    client.force_login(staff("acme"))
    assert listed(client, f"{ROOT}design/?q=shared") == {shared}
    assert listed(client, f"{ROOT}design/?q=unreleased") == set()


def test_a_filter_names_a_node_by_the_tenants_own_label(both, client):
    client.force_login(staff("acme"))
    page = client.get(f"{ROOT}instance/", {"workflow": "leave", "at": "task"})
    assert "Check apple" in str(page.context["cl"].filter_specs[-1].lookup_choices)
    assert "grape" not in page.text


def test_a_node_that_a_migration_left_behind_keeps_the_tenants_own_label(site, both, client):
    instance = both[0]
    Sketch("leave", "acme", site.tools).add("task", "review", people=MANAGERS).publish()
    engine.migrate(instance, mapping={"task": "review"})
    client.force_login(staff("acme"))
    page = client.get(page_of(instance)).text
    assert "Check apple" in page
    assert "grape" not in page


def test_the_inbox_starts_the_tenants_release_for_its_starters_alone(site, both, client):
    site.sketch("acme", "apple").change(START, starters=("managers",)).publish()
    for user, code in ((staff("acme"), 404), (site.managers["acme"], 302), (staff("globex"), 302)):
        client.force_login(user)
        posted = client.post("/inbox/new/leave/", {"why_apple": "a", "why_grape": "g"})
        assert posted.status_code == code
    made = Instance.objects.filter(started_by__isnull=False).order_by("pk")
    assert [one.variables for one in made] == [{"why_apple": "a"}, {"why_grape": "g"}]


def test_a_design_may_have_the_name_of_one_of_our_template_folders(site, client):
    site.publish("acme", "apple", "panel")
    task = engine.start("panel", tenant="acme").tasks.get()
    client.force_login(site.managers["acme"])
    page = client.get(reverse("orchestra:task", args=[task.pk]))
    assert page.templates[0].name == "orchestra/task.html"


class TestAnOperatorOfAllTenants:
    @pytest.fixture(autouse=True)
    def _logged_in(self, site, client):
        client.force_login(staff("__all__"))

    def test_starts_a_tenants_own_design(self, both, client):
        url = reverse("admin:orchestra_start")
        assert "Leave grape" in client.get(url, {"tenant": "globex"}).text
        page = client.get(url, {"tenant": "globex", "workflow": "leave"})
        assert page.context["form"]["tenant"].value() == "globex"
        client.post(f"{url}?tenant=globex&workflow=leave", {"tenant": "globex"})
        assert Instance.objects.filter(tenant="globex").count() == 2

    def test_gets_the_figures_of_one_design_at_a_time(self, site, both, client, workflows):
        sketch = site.sketch("globex", "grape")
        sketch.edit(edits.set_timeout, "task", Time(amount=1, unit="hours"), sketch.new_id)
        sketch.publish()
        start("globex")
        workflows.advance(hours=2)
        url = reverse("admin:orchestra_insight", args=["leave"])
        acme, globex = client.get(url), client.get(url, {"owner": "globex"})
        assert [page.context["figures"].started for page in (acme, globex)] == [1, 2]
        assert [page.context["figures"].late_share for page in (acme, globex)] == [0, 0.5]
        assert "grape" not in acme.text
        listed = client.get(globex.context["report"].link(visited="task"))
        assert listed.context["cl"].result_count == 2
        assert "Check grape" in str(listed.context["cl"].filter_specs[-1].lookup_choices)

    def test_cancels_all_of_one_tenants_design_alone(self, both, client):
        confirm(client, client.get(repair_url(both[0].version, "cancel_all")))
        assert [status(one) for one in both] == ["cancelled", "running"]

    def test_compares_a_release_only_with_those_of_its_own_design(self, site, both, client):
        second = site.publish("acme", "apricot")
        assert client.get(page_of(second.version)).context["others"] == [both[0].version]

    def test_counts_the_live_requests_of_one_tenants_design_alone(self, site, both, client):
        design = site.sketch("acme", "apricot").save()
        page = client.get(reverse("admin:orchestra_design_publish", args=[design.pk]))
        assert "1 request is under way" in page.text

    def test_cannot_migrate_two_designs_to_one_number(self, both, client):
        form = {"action": "migrate", "_selected_action": [one.pk for one in both]}
        url = reverse("admin:orchestra_instance_changelist")
        page = client.post(url, form)
        hidden = page.context["form"].initial
        page = client.post(url, form | hidden | {"to": 1, "confirmed": "yes"})
        assert "several tenants’ designs" in page.text


def test_a_tenant_sees_the_shared_release_as_replaced_by_its_copy(site, client):
    site.publish("", "shared")
    site.publish("", "second")
    old = start("acme")
    site.publish("acme", "apple")
    start("acme")
    client.force_login(staff("acme"))
    page = client.get(reverse("admin:orchestra_workflowversion_change", args=[old.version_id]))
    assert "What the active release changes" in page.text
    assert "“Check second” is renamed “Check apple”" in page.text
    insight = client.get(reverse("admin:orchestra_insight", args=["leave"]))
    assert "Check apple" in insight.context["report"].heat_map()
