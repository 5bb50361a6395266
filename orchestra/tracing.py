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
    """Say whether OpenTelemetry is installed and the site has set a tracer provider."""
    return IS_INSTALLED and not isinstance(trace.get_tracer_provider(), trace.ProxyTracerProvider)


def traced(verb: Callable[P, T]) -> Callable[P, T]:
    """Decorate a verb, so that each call is a span that has the verb's name."""
    if not IS_INSTALLED:
        return verb

    @wraps(verb)
    def in_a_span(*arguments: P.args, **options: P.kwargs) -> T:
        if not is_on():
            return verb(*arguments, **options)
        with span(f"orchestra.{verb.__name__}", {}):
            return verb(*arguments, **options)

    return in_a_span


@contextmanager
def span(name: str, attributes: Mapping[str, str | int], linked_to: str = "") -> Iterator[None]:
    """Open a span with these attributes, linked to the `traceparent` in `linked_to`, if any.

    Of an exception the span keeps only the type, since the message may hold a secret.
    """
    if not is_on():
        yield
        return
    links = []
    if linked_to:
        context = TraceContextTextMapPropagator().extract({"traceparent": linked_to})
        links.append(trace.Link(trace.get_current_span(context).get_span_context()))
    with trace.get_tracer("orchestra").start_as_current_span(
        name,
        attributes={f"orchestra.{key}": value for key, value in attributes.items()},
        links=links,
        record_exception=False,
        set_status_on_exception=False,
    ) as current_span:
        try:
            yield
        except RetryLater:
            raise
        except BaseException as error:
            current_span.set_attribute("error.type", type(error).__name__)
            current_span.set_status(trace.StatusCode.ERROR)
            raise


def current() -> str:
    """Return the current span as a W3C `traceparent`, or empty text if there is none."""
    carrier: dict[str, str] = {}
    if is_on():
        TraceContextTextMapPropagator().inject(carrier)
    return carrier.get("traceparent", "")
