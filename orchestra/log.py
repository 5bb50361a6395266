"""Log records. Each has the attributes `event`, `instance`, `workflow` and `node`.

Secrets are masked here, in every record. Code that handles variables only has to name them, with
`hiding` or `hide`.
"""

import logging
from collections.abc import Iterator
from contextlib import AbstractContextManager
from contextvars import ContextVar
from typing import Any

from orchestra.core.values import masking

logger = logging.getLogger("orchestra")


class SecretSources:
    """The variables that a piece of work has handled, and whose secrets its log must mask.

    The variables are searched for secrets only if the work logs a record.
    """

    def __init__(self) -> None:
        self._by_id: dict[int, object] = {}

    def __iter__(self) -> Iterator[object]:
        return iter(list(self._by_id.values()))

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return SecretSources, ()  # An exception that is pickled must not take secrets along.

    def add(self, *variables: object) -> None:
        """Remember these objects, each once, and skip the empty ones. They are not copied."""
        for each in variables:
            if each:
                self._by_id[id(each)] = each


_sources: ContextVar[SecretSources | None] = ContextVar("secret_sources", default=None)
_ON_ERROR = "_orchestra_secret_sources"


class _Hiding:
    """The block that `hiding` opens. Every job opens several, and a generator would cost more."""

    def __init__(self, variables: tuple[object, ...]) -> None:
        self._variables = variables

    def __enter__(self) -> None:
        self._sources = secret_sources()
        self._sources.add(*self._variables)
        self._reset = _sources.set(self._sources)

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        _sources.reset(self._reset)
        if error is not None:
            vars(error).setdefault(_ON_ERROR, SecretSources()).add(*self._sources)


def hiding(*variables: object) -> AbstractContextManager[None, None]:
    """Mask these variables' secrets in the block's records, and in any exception that leaves it."""
    return _Hiding(variables)


def hide(*variables: object) -> None:
    """Mask these variables' secrets too, until the open `hiding` block ends.

    Outside such a block, this does nothing.
    """
    if sources := _sources.get():
        sources.add(*variables)


def secret_sources() -> SecretSources:
    """Return the variables of the open `hiding` block, which are none if no block is open.

    A caller can keep the result, to mask the log of work that runs after the block has ended.
    """
    return _sources.get() or SecretSources()


def masked(text: str, error: BaseException | None = None) -> str:
    """Return text with the secrets masked that a log record about `error` would mask."""
    return masking.hide(text, *_sources_for(error))


def _sources_for(error: BaseException | None) -> list[object]:
    """List the variables whose secrets must be masked in a record about `error`.

    Those are the variables of the open `hiding` block, and of each block that the error or one of
    its causes was raised through.
    """
    sources = list(secret_sources())
    seen = set()
    while error is not None and id(error) not in seen:
        seen.add(id(error))
        sources += vars(error).get(_ON_ERROR, ())
        error = error.__cause__ or error.__context__
    return sources


def _mask(record: logging.LogRecord) -> bool:
    """Mask secrets in the arguments and the exception of a warning or an error record.

    This is a logging filter that always returns True, and so drops no record.
    """
    error = record.exc_info[1] if record.exc_info else None
    if record.levelno < logging.WARNING or not (sources := _sources_for(error)):
        return True
    secrets = masking.Secrets(masking.secrets_in(sources))

    def mask(argument: object) -> object:
        if isinstance(argument, BaseException):
            return masking.hide_in_error(argument, secrets)
        return masking.hide(argument, secrets) if isinstance(argument, str) else argument

    if isinstance(record.args, tuple):
        record.args = tuple(map(mask, record.args))
    if error and (shown := masking.hide_in_error(error, secrets)) is not error:
        record.exc_info = (type(shown), shown, shown.__traceback__)
    return True


logger.addFilter(_mask)
# Django itself logs the exception of a receiver of our signals.
logging.getLogger("django.dispatch").addFilter(_mask)


def extra(event: str, instance: Any = "", workflow: str = "", node: str = "") -> dict[str, str]:
    """Return the `extra=` attributes that every record of ours has."""
    return {"event": str(event), "instance": str(instance), "workflow": workflow, "node": node}


def failure(event: str, about: str, instance: Any = "", node: str = "") -> None:
    """Log the exception that is being handled."""
    # Handlers such as Sentry's group records by their template, so the event is a part of it.
    logger.error(f"{event}: %s", about, exc_info=True, extra=extra(event, instance, node=node))
