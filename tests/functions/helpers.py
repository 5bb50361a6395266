from orchestra import engine
from tests.helpers import fresh
from tests.testapp.models import Note


def start(flow, function, **options):
    """Make a function the workflow's first node, with its result in "result", and start it."""
    variables = options.pop("variables", None)
    starting = {
        name: options.pop(name) for name in ("timeout", "cleanup_allowance") if name in options
    }
    flow.begin.then(flow.function(function, id="main", into="result", **options))
    return engine.start(flow.name, variables=variables, **starting)


def result_of(instance):
    instance = fresh(instance)
    assert [incident.message for incident in instance.incidents.open()] == []
    assert instance.status == "completed"
    return instance.variables["result"]


def echo(flow, id="echo", **options):
    """Add a step that writes its argument as a row, and returns it."""

    def write(ctx, value):
        Note.objects.create(text=str(value))
        return value

    return flow.step(write, id=id, **options)
