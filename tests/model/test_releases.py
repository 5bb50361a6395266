"""Two tenants publish, roll back, retire and migrate designs of one name, beside a shared one.

The oracle keeps, in plain Python, which release each tenant's start gets and each instance is on.
"""

from contextlib import ExitStack
from dataclasses import dataclass

import pytest
from django.db import transaction
from django.test import override_settings
from hypothesis import Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from orchestra import Toolbox, engine
from orchestra.definition.catalogue import catalogue
from orchestra.definition.toolbox import toolboxes
from orchestra.designs.blueprint import START, People
from orchestra.designs.source import releases
from orchestra.exceptions import NotFound
from orchestra.models import Instance, Release, Task
from orchestra.store import versions
from orchestra.testing import Driver
from tests.designs import tenancy
from tests.designs.helpers import Sketch, form, question
from tests.factories import UserFactory
from tests.generating import examples
from tests.helpers import assert_invariants_hold, writes_nothing

TENANTS, GROUPS, NODES = ("acme", "globex"), ("sales", "legal"), ("first", "second")
picks = st.integers(0, 23)
tenants = st.sampled_from(TENANTS)
owners = st.sampled_from(["", *TENANTS])
groups = st.tuples(*[st.sampled_from(GROUPS)] * len(NODES))


@dataclass
class Published:
    row: Release
    owner: str
    serial: int  # Its labels and its forms' fields have this number in them.
    groups: tuple[str, ...]


@dataclass
class Request:
    row: Instance
    release: Published
    answers: int = 0


class Releases(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.undo = ExitStack()
        self.undo.callback(self.restart)
        self.undo.enter_context(override_settings(ORCHESTRA=tenancy.SETTINGS))
        self.undo.enter_context(transaction.atomic())
        self.undo.callback(transaction.set_rollback, True)
        self.workflows = self.undo.enter_context(Driver())
        self.tools = Toolbox("tools", groups=GROUPS)
        self.undo.callback(toolboxes.pop, "tools")
        self.people = {
            (tenant, group): UserFactory(last_name=tenant, groups=[group])
            for tenant in TENANTS
            for group in GROUPS
        }
        self.published, self.requests = [], []
        self.active = {}  # By owner. It is None for a design that is retired.

    def teardown(self):
        self.undo.close()

    def current(self, tenant):
        return self.active.get(tenant, self.active.get(""))

    @property
    def live(self):
        return [one for one in self.requests if one.answers < len(NODES)]

    @initialize(first=groups, second=groups, own=groups)
    def begin_with_a_shared_design_and_a_copy(self, first, second, own):
        for owner, groups in (("", first), ("", second), ("acme", own)):
            self.publish(owner, groups)
            self.start(owner or "globex")

    @rule(owner=owners, groups=groups)
    def publish(self, owner, groups):
        serial = len(self.published)
        sketch = Sketch("leave", owner, self.tools).change(START, message="sick")
        for node, group in zip(NODES, groups, strict=True):
            asked = form(question(f"{node}_{serial}"))
            people = People(groups=(group,))
            sketch.add("task", node, label=f"{node} {serial}", people=people, form=asked)
        self.active[owner] = Published(sketch.publish(), owner, serial, groups)
        self.published.append(self.active[owner])
        assert self.active[owner].row.number == sum(one.owner == owner for one in self.published)

    @rule(pick=picks, then=tenants)
    def activate(self, pick, then):
        release = self.published[pick % len(self.published)]
        engine.activate(release.row)
        self.active[release.owner] = release
        self.start(then)

    @rule(pick=picks, then=tenants)
    def retire(self, pick, then):
        release = self.published[pick % len(self.published)]
        engine.retire(release.row.design)
        self.active[release.owner] = None
        self.start(then)

    @rule(tenant=tenants)
    def start(self, tenant):
        if release := self.current(tenant):
            self.requests.append(Request(engine.start("leave", tenant=tenant), release))
        else:
            with writes_nothing(), pytest.raises(NotFound, match="is retired"):
                engine.start("leave", tenant=tenant)

    @rule(tenant=tenants)
    def send(self, tenant):
        message = engine.send("sick", tenant=tenant)
        self.workflows._commit()
        message.refresh_from_db()
        if release := self.current(tenant):
            self.requests.append(Request(message.instance, release))

    @precondition(lambda self: self.live)
    @rule(pick=picks, to=st.none() | picks)
    def migrate(self, pick, to):
        request = self.live[pick % len(self.live)]
        tenant = request.row.tenant
        target = self.current(tenant) if to is None else self.published[to % len(self.published)]
        options = {} if to is None else {"to": target.row}
        if target is None or target.owner not in ("", tenant):
            with writes_nothing(), pytest.raises(NotFound):
                engine.migrate(request.row, **options)
        elif target is not request.release:
            engine.migrate(request.row, **options)
            request.release = target

    @precondition(lambda self: self.live)
    @rule(pick=picks)
    def answer(self, pick):
        request = self.live[pick % len(self.live)]
        field = f"{NODES[request.answers]}_{request.release.serial}"
        task = request.row.tasks.open().get()
        engine.complete(task, data={field: "yes"}, by=self.who_answers(request))
        request.answers += 1
        assert Instance.objects.get(pk=request.row.pk).variables[field] == "yes"

    @rule()
    def restart(self):
        releases.forget()
        versions.forget()

    def who_answers(self, request):
        return self.people[request.row.tenant, request.release.groups[request.answers]]

    @invariant()
    def each_tenant_is_offered_its_release(self):
        for tenant in TENANTS:
            expected = self.current(tenant) and self.current(tenant).row.version_id
            assert catalogue.current_version("leave", tenant) == expected

    @invariant()
    def each_instance_is_on_its_release(self):
        expected = {one.row.pk: one.release.row.version_id for one in self.requests}
        assert dict(Instance.objects.values_list("pk", "version")) == expected

    @invariant()
    def each_task_has_its_releases_label_and_people(self):
        tasks = Task.objects.open().select_related("instance")
        found = [(task.instance_id, task.label, list(task.candidates())) for task in tasks]
        assert sorted(found) == sorted(
            (one.row.pk, f"{NODES[one.answers]} {one.release.serial}", [self.who_answers(one)])
            for one in self.live
        )

    @invariant()
    def nothing_stalls(self):
        assert_invariants_hold()


@pytest.mark.timeout(0)
@pytest.mark.django_db
def test_no_order_of_operations_puts_an_instance_on_a_wrong_release_or_a_task_with_wrong_people():
    options = settings(
        examples(20), stateful_step_count=20, phases=[Phase.generate], report_multiple_bugs=False
    )
    run_state_machine_as_test(Releases, settings=options)
