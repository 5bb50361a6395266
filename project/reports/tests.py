import tempfile
from pathlib import Path

from django.test import TestCase

from orchestra import engine
from orchestra.testing import WorkflowTestMixin
from project.reports.models import Report


class ReportTests(WorkflowTestMixin, TestCase):
    def setUp(self):
        super().setUp()
        self.scratch = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.enterContext(self.settings(SCRATCH_ROOT=self.scratch))
        self.reports = [Report.objects.create(title=title) for title in ("A", "B", "C")]
        self.jobs = [engine.start("report", subject=report) for report in self.reports]
        self.workflows.drain()

    def test_two_run_at_once_and_the_third_takes_the_first_free_slot(self):
        self.workflows.assert_waiting_at(self.jobs[2])
        engine.send("figures", key=self.reports[0].pk, variables={"figures": "42"})
        self.workflows.drain()
        self.workflows.assert_waiting_at(self.jobs[2], "figures")
        assert Report.objects.get(title="A").text == "A\n42"
        assert len(list(self.scratch.iterdir())) == 2

    def test_a_job_that_times_out_says_so_and_leaves_no_directory(self):
        self.workflows.advance(hours=1)
        assert set(Report.objects.values_list("note", flat=True)) == {"Not published: timeout."}
        assert list(self.scratch.iterdir()) == []
        self.workflows.assert_consistent()
