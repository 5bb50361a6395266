"""What goes around every step: its span, its origins, and the site's `STEP_WRAPPERS`."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext

from django.utils.module_loading import import_string

from orchestra import conf, tracing
from orchestra.core.kernel.host import Call
from orchestra.engine.steps import origins
from orchestra.engine.steps.context import StepContext


def around(ctx: StepContext, call: Call) -> AbstractContextManager[None]:
    """Return the context in which user code runs. Only steps and compensations are wrapped."""
    # The code may call `reverse`, which outside a request would not know the site's path prefix.
    conf.use_script_prefix()
    is_step = call.role in ("run", "compensate")
    is_wrapped = is_step and (conf.get("STEP_WRAPPERS") or tracing.is_on())
    wrapped = _around(ctx, call) if is_wrapped else nullcontext()
    passed_on = call.token.instance.passed_on_origins
    if passed_on == origins.of_the_running_step.get():  # Both are empty on a site with no designs.
        return wrapped
    return origins.running(passed_on, wrapped)


@contextmanager
def _around(ctx: StepContext, call: Call) -> Iterator[None]:
    """Run the block in a tracing span and the `STEP_WRAPPERS`, which cannot swallow its error."""
    instance = call.token.instance
    about: dict[str, str | int] = {
        "workflow": instance.workflow,
        "instance": str(instance.id),
        "node": call.token.node,
        "attempt": ctx.attempt,
    }
    action = "undo" if call.role == "compensate" else "step"
    name = f"{action} {instance.workflow}.{call.token.node}"
    failure = None
    with tracing.span(name, about, linked_to=instance.trace):
        with ExitStack() as wrappers:
            for path in conf.get("STEP_WRAPPERS"):
                wrappers.enter_context(import_string(path)(ctx))
            try:
                yield
            except BaseException as error:
                failure = error
                raise
        if failure:  # A wrapper has swallowed it, but the step has still not done its work.
            raise failure
