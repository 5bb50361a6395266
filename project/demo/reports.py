"""A report job times out, and its scratch directory goes with it."""

from pathlib import Path

from orchestra import engine
from project.demo.stage import Say, ago, tell, work
from project.reports.models import Report


def play(say: Say) -> None:
    say("Reports")
    with ago(minutes=29):
        job = engine.start("report", subject=Report.objects.create(title="Quarterly sales"))
        work()
    scratch = Path(job.resources.get().handle)
    existed = scratch.is_dir()
    work()
    tell(say, job, "its figures never come, so it times out")
    say(f"    its scratch directory existed: {existed}; exists now: {scratch.exists()}")
