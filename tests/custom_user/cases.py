"""Run by Django's own runner, in a process whose users have UUID keys and no username."""

from django.contrib.auth.models import Group
from django.core import mail
from django.core.management import call_command
from django.test import TestCase, override_settings

from orchestra import Workflow, engine
from orchestra.models import Task
from orchestra.testing import WorkflowTestMixin
from tests.custom_user.models import Country, Person


@override_settings(ORCHESTRA={"EMAIL": True, "SITE_URL": "https://example.com"})
class CustomUserTests(WorkflowTestMixin, TestCase):
    def setUp(self):
        super().setUp()
        team = Group.objects.create(name="team")
        self.owner, self.first, self.second = (
            Person.objects.create(address=f"{n}@example.com", is_superuser=not n) for n in range(3)
        )
        team.user_set.add(self.owner, self.first, self.second)
        flow = Workflow("w", replace=True)
        who = {"groups": ["team"], "exclude": lambda ctx: [ctx.instance.started_by]}
        flow.begin.then(flow.task("one", into="one", **who)).then(flow.task("two", **who))
        flow.begin.then(flow.step(lambda ctx: str(ctx.subject), id="read", into="read"))

    def test_pages_mail_and_commands_work_on_subjects_with_any_key(self):
        for subject in (self.second, Country.objects.create(code="Ü/1 ")):
            instance = engine.start("w", subject=subject, by=self.owner)
            self.workflows.drain()
            task = Task.objects.actionable_by(self.first).get()
            self.client.force_login(self.first)
            self.assertContains(self.client.get("/inbox/"), str(subject))
            self.client.post(f"/inbox/tasks/{task.pk}/")
            instance.refresh_from_db()
            assert instance.variables["one"]["by"] == self.first.pk
            assert instance.subject == subject
            assert instance.variables["read"] == str(subject)
            self.client.force_login(self.owner)
            url = f"/admin/orchestra/task/{instance.tasks.open().get().pk}/repair/reassign/"
            page = self.client.post(url, {"confirmed": 1, "user": "2@example.com"}, follow=True)
            self.assertContains(page, "Assigned “two” to 2@example.com")
            self.client.force_login(self.second)
            assert self.client.get("/api/tasks/").json()["results"][0]["assignee"] == str(
                self.second.pk
            )
            call_command("orchestra_cancel", instance.pk, by="0@example.com", verbosity=0)
        assert {m.to[0] for m in mail.outbox} == {"1@example.com", "2@example.com"}

    def test_an_approver_is_deleted(self):
        instance = engine.start("w", by=self.owner)
        engine.complete(instance.tasks.get(), by=self.first)
        engine.claim(task := instance.tasks.open().get(), by=self.first)
        self.first.delete()
        assert instance.events.get(kind="task_completed").actor_name == "1@example.com"
        assert list(Task.objects.actionable_by(self.second)) == [task]
        self.workflows.drain()
        assert instance.tasks.open().get().status == "open"
        self.second.delete()
        self.workflows.drain()
        assert instance.incidents.open().get().kind == "no_candidates"
        self.workflows.assert_consistent()
