"""A design as one JSON file."""

import json
from dataclasses import replace

import pytest

from orchestra import Toolbox
from orchestra.designs import files
from orchestra.designs.blueprint import People
from orchestra.exceptions import InvalidInput, NotFound
from tests.designs.helpers import Sketch, form, only, question
from tests.factories import UserFactory

pytestmark = pytest.mark.django_db


@pytest.fixture
def sketch(user):
    sketch = Sketch(label="Überstunden 残業").ask(question("days", "number"))
    return sketch.add("approval", people=only(user), instructions="One\nTwo")


@pytest.fixture
def text(sketch):
    return files.export(sketch.setting)


def edited(text, change):
    change(data := json.loads(text))
    return json.dumps(data).encode()


def approval_in(data):
    return next(node for node in data["workflow"]["nodes"] if node["id"] == "approval")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_a_file_is_the_same_design_however_it_was_saved(sketch, text, encoding, line_end):
    read = files.read(text.replace("\n", line_end).encode(encoding), "")
    assert read.blueprint.as_text() == sketch.blueprint.as_text()


def test_a_file_whose_keys_were_sorted_is_the_same_design(sketch, text):
    read = files.read(json.dumps(json.loads(text), sort_keys=True).encode(), "")
    assert read.blueprint == sketch.blueprint


def test_users_are_named_by_login_and_found_again_under_another_key(text, user):
    login = user.get_username()
    assert approval_in(json.loads(text))["people"] == {"users": [login]}
    user.delete()
    namesake = UserFactory(username=login)
    assert files.read(text.encode(), "").blueprint.node("approval").people == only(namesake)


def test_a_users_key_is_not_taken_for_a_login(text, user):
    content = edited(text, lambda data: approval_in(data).update(people={"users": [str(user.pk)]}))
    with pytest.raises(InvalidInput, match="cannot be chosen here"):
        files.read(content, "")


def test_another_tenants_user_is_as_unknown_as_nobody(settings, text, user):
    users = type(user)._default_manager
    settings.ORCHESTRA = {"TENANT_USERS": lambda t: users.all() if t == "acme" else users.none()}
    assert files.read(text.encode(), "acme").tenant == "acme"
    with pytest.raises(InvalidInput, match="cannot be chosen here"):
        files.read(text.encode(), "globex")


def test_a_copy_for_another_tenant_does_not_export_the_first_tenants_logins(settings, sketch, user):
    users = type(user)._default_manager
    settings.ORCHESTRA = {"TENANT_USERS": lambda t: users.all() if t == "acme" else users.none()}
    assert user.get_username() in files.export(replace(sketch.setting, tenant="acme"))
    assert user.get_username() not in files.export(replace(sketch.setting, tenant="globex"))


def test_an_export_does_not_drop_a_deleted_user_in_silence(sketch, user):
    gone = UserFactory()
    sketch.change("approval", people=only(user, gone))
    gone.delete()
    with pytest.raises(InvalidInput, match="deleted user"):
        files.read(files.export(sketch.setting).encode(), "")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "The file is empty"),
        (b'{"format": 1,\n "workflow": ', "not valid JSON at line 2"),
        ('{"name": "Größe"}'.encode("cp1252"), "Save it as UTF-8"),
        (b"[1]", "not an exported design"),
        (b"<definitions/>", "XML"),
        (b'{"format": NaN}', "a number or a nesting"),
        (b"[" * 100_000, "a number or a nesting"),
        (b'{"format": 2, "graph": {}}', "has the format 2, and this site reads format 1"),
        (b'{"format": 1, "workflow": {}, "workflow": {}}', "has “workflow” twice"),
        (b" " * (files.MAX_BYTES + 1), "limit of 16 MiB"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_broken_file_is_refused_with_its_cause(content, cause):
    with pytest.raises(InvalidInput, match=cause):
        files.read(content, "")


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda data: data.update(name="No Name"), "small letters"),
        (lambda data: data["workflow"].update(nodes=[{}] * 501), "at most 500"),
        (lambda data: data["workflow"].update(nodes=[]), "one start"),
        (lambda data: approval_in(data).update(kind="script"), "not a valid design"),
        (lambda data: approval_in(data).update(python="os.system"), "python: Extra inputs"),
        (lambda data: approval_in(data).update(label="a\0"), "NUL"),
        (lambda data: approval_in(data).update(form=form(question("a\ud800"))), "cannot be stored"),
        (
            lambda data: approval_in(data).update(form=json.loads('{"a":' * 300 + "1" + "}" * 300)),
            "cannot be stored",
        ),
        (lambda data: approval_in(data).update(exits=[]), "exits do not fit"),
        (lambda data: approval_in(data).update(people={"users": ["nobody"]}), "'nobody'"),
        (lambda data: approval_in(data).update(people={"functions": ["boss"]}), "offer 'boss'"),
    ],
)
def test_a_file_that_the_editor_could_not_have_made_is_refused(text, change, cause):
    with pytest.raises(InvalidInput, match=cause):
        files.read(edited(text, change), "")


def test_a_step_that_the_toolbox_lacks_is_named():
    sketch = Sketch(toolbox=Toolbox("contracts")).add("step", tool="archive")
    with pytest.raises(InvalidInput, match="“contracts” does not offer 'archive'"):
        files.read(files.export(sketch.setting).encode(), "")


def test_an_unknown_toolbox_is_named(text):
    with pytest.raises(NotFound, match="no toolbox “contracts”"):
        files.read(edited(text, lambda data: data.update(toolbox="contracts")), "")


def test_a_draft_with_problems_can_be_moved():
    sketch = Sketch().add("approval", people=People())
    assert files.read(files.export(sketch.setting).encode(), "").blueprint == sketch.blueprint
