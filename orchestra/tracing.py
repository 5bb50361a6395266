"""OpenTelemetry spans, if the extra `otel` is installed and the site has set a tracer provider."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import wraps
from typing import ParamSpec, TypeVar

from orchestra.exceptions import RetryLater

try:
    from opentelemetry import trace
    from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator
except ImportError:
    IS_INSTALLED = False
else:
    IS_INSTALLED = True

P = ParamSpec("P")
T = TypeVar("T")


def is_on() -> bool:
    return IS_INSTALLED and not isinstance(trace.get_tracer_provider(), trace.ProxyTracerProvider)


def traced(verb: Callable[P, T]) -> Callable[P, T]:
    if not IS_INSTALLED:
        return verb

    @wraps(verb)
    def in_a_span(*arguments: P.args, **options: P.kwargs) -> T:
        with span(f"orchestra.{verb.__name__}", {}):
            return verb(*arguments, **options)

    return in_a_span


@contextmanager
def span(name: str, about: Mapping[str, str | int], linked_to: str = "") -> Iterator[None]:
    """Of an exception it keeps only the type, since the text may hold a secret."""
    if not is_on():
        yield
        return
    links = []
    if linked_to:
        context = TraceContextTextMapPropagator().extract({"traceparent": linked_to})
        links.append(trace.Link(trace.get_current_span(context).get_span_context()))
    with trace.get_tracer("orchestra").start_as_current_span(
        name,
        attributes={f"orchestra.{key}": value for key, value in about.items()},
        links=links,
        record_exception=False,
        set_status_on_exception=False,
    ) as own:
        try:
            yield
        except RetryLater:
            raise
        except BaseException as error:
            own.set_attribute("error.type", type(error).__name__)
            own.set_status(trace.StatusCode.ERROR)
            raise


def current() -> str:
    """Give the current span as a W3C `traceparent`, or nothing."""
    carrier: dict[str, str] = {}
    if is_on():
        TraceContextTextMapPropagator().inject(carrier)
    return carrier.get("traceparent", "")
