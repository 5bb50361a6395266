import re

import pytest

from orchestra import conf
from orchestra.models import Event, Incident
from orchestra.workers.sweeps import SWEEPS
from tests import manual

PAGES = [manual.ROOT / "README.md", *(manual.ROOT / "docs").rglob("*.md")]


@pytest.mark.slow
def test_the_tutorial_and_the_readme_work_as_written(tmp_path):
    manual.main(tmp_path)


def test_every_link_leads_somewhere():
    for page in PAGES:
        for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            path = page.parent / target if target else page
            assert path.exists(), (page, target)
            if anchor:
                titles = re.findall(r"(?m)^#+ (.*)", path.read_text())
                assert anchor in [title.lower().replace(" ", "-") for title in titles], (
                    page,
                    anchor,
                )


def test_every_setting_sweep_command_check_and_kind_is_in_the_manual():
    text, package = "".join(page.read_text() for page in PAGES), manual.ROOT / "orchestra"
    names = [*conf.OPTIONS, *SWEEPS, *Event.Kind.values, *Incident.Kind.values]
    names += [path.stem for path in package.glob("management/commands/orchestra_*")]
    names += re.findall(
        r"orchestra\.([EWI]\d+)", "".join(p.read_text() for p in package.glob("checks/*.py"))
    )
    assert [name for name in names if not re.search(rf"[`.]{name}\b", text)] == []
