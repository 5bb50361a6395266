"""Every form among the public examples is read, shown and sent."""

import pytest
from django import forms

from orchestra.formats.bpmn import xml
from orchestra.formats.forms.files import read_inline, read_json
from tests.conformance import corpus
from tests.formats.forms.making import posted, task_with
from tests.helpers import fresh
from tests.inbox.visiting import as_user

TEXTS = ("1", "C-1", "true", "a@example.com", "A longer answer.", "2999-01-01", "10:00", "on")


def examples():
    folder = corpus.ROOT / "examples"
    for path in sorted(folder.rglob("*.form")):
        yield pytest.param(read_json(path.read_bytes()), id=path.name)
    for path in sorted([*folder.rglob("*.bpmn"), *folder.rglob("*.bpmn20.xml")]):
        if b":form" in path.read_bytes():
            for element in xml.read(path).root.iter():
                if file := read_inline(element):
                    yield pytest.param(file, id=f"{path.name}:{file.id}")


def an_answer(field):
    for text in [value for value, _ in getattr(field, "choices", ()) if value] or TEXTS:
        try:
            field.clean(text)
        except forms.ValidationError:
            continue
        return text
    raise AssertionError(f"Nothing fits {field.label}.")


@pytest.mark.parametrize("file", corpus.cases(examples))
def test_a_public_form(file, user):
    corpus.require(file)
    assert file.problems == []
    assert file.warnings == []
    task = task_with(file)
    client, url = as_user(user), f"/inbox/tasks/{task.pk}/"
    page = client.get(url)
    fields = page.context_data["form"].fields
    answers = {name: an_answer(field) for name, field in fields.items() if not field.disabled}
    assert client.post(url, dict(posted(page.text, answers).lists())).status_code == 302
    stored = fresh(task.instance).variables
    assert {name for name, value in stored.items() if value not in (None, "")} == set(answers)
