import pytest
from django import forms

from orchestra import Limit, Toolbox, Workflow
from orchestra.checks import check_workflows
from orchestra.exceptions import DefinitionError
from tests.testapp.models import Permit


class Folder(forms.Form):
    folder = forms.CharField()


class Growing(Folder):
    def __init__(self, **options):
        super().__init__(**options)
        self.fields["year"] = forms.IntegerField()


def plain(ctx): ...
def filing(ctx, folder): ...
def dated(ctx, folder, year): ...
def anything(ctx, **settings): ...
async def waiting(ctx): ...


def finding():
    [message] = check_workflows()
    return str(message)


def test_a_sound_toolbox_passes(flow):
    flow.begin.then(flow.end("done"))
    tools = Toolbox("office", subject=Permit, facts=["text"], groups=["staff"], calls=[flow])
    tools.step(plain)
    tools.step(filing, settings=Folder, background=True, compensate=plain, timeout="PT1M")
    tools.step(anything, settings=Folder)
    tools.step(waiting, background=True)
    tools.people(plain)
    Toolbox("empty")
    assert check_workflows() == []


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"subject": Permit, "facts": ["txet"]}, "E010) The fact 'txet' is wrong"),
        ({"subject": Permit, "private_facts": "text"}, "E010) private_facts is 'text'"),
        ({"subject": Folder}, "E011) Its subject"),
        (
            {"subject": Permit, "start_form": Folder},
            "E013) The form that starts it does not create",
        ),
        ({"groups": [7]}, "E016) groups is [7]"),
        ({"calendar": "Europe/Paris"}, "E016) calendar is 'Europe/Paris'"),
        ({"calls": ["nowhere"]}, "I002) calls has 'nowhere', which is not defined in code"),
    ],
)
def test_a_mistake_in_its_options_is_named(options, said):
    Toolbox("office", **options)
    assert f"<Toolbox 'office'>: (orchestra.{said}" in finding()


@pytest.mark.parametrize(
    ("function", "options", "id", "said"),
    [
        (filing, {}, "E016", "missing a required argument: 'folder'"),
        (plain, {"settings": Folder}, "E016", "unexpected keyword argument 'folder'"),
        (filing, {"settings": dict}, "E016", "are not a form class"),
        (dated, {"settings": Growing}, "W016", "missing a required argument: 'year'"),
        (plain, {"background": True, "timeout": "soon"}, "E010", "'soon'"),
    ],
)
def test_a_mistake_in_a_step_is_named(function, options, id, said):
    Toolbox("office").step(function, **options)
    assert id in finding()
    assert said in finding()
    assert function.__name__ in finding()


@pytest.mark.parametrize("function", [filing, waiting])
def test_a_people_function_must_take_only_the_context(function):
    Toolbox("office").people(function)
    assert f"{function.__name__!r} cannot be called to find people" in finding()


def test_a_limit_that_a_workflow_shares_must_have_the_same_numbers():
    flow = Workflow("w")
    flow.begin.then(flow.step(plain, background=True, limit=Limit(name="api", concurrency=1)))
    Toolbox("office").step(plain, background=True, limit=Limit(name="api", concurrency=2))
    assert "E015" in finding()


def test_a_name_cannot_be_used_twice():
    tools = Toolbox("office")
    tools.step(plain)
    with pytest.raises(DefinitionError, match="two functions are named 'plain'"):
        tools.step(plain)
    for name in ("office", "basic"):
        with pytest.raises(DefinitionError, match=f"A toolbox named '{name}' exists"):
            Toolbox(name)
