"""Importing optional packages.

Other apps import our modules by name, as Huey imports every app's `tasks`. Such a module must
therefore import cleanly without its extra.
"""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from importlib import import_module

from django.core.exceptions import ImproperlyConfigured


def optional_imports() -> AbstractContextManager[None]:
    """Let a module be imported without its extra. What uses the extra calls `require`."""
    return suppress(ModuleNotFoundError)


@contextmanager
def required_imports(*, extra: str) -> Iterator[None]:
    """Name the extra if an import fails, in a module that is of no use without it."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(_advice(error.name, extra), name=error.name) from error


def require(package: str, *, extra: str) -> None:
    try:
        import_module(package)
    except ModuleNotFoundError as error:
        raise ImproperlyConfigured(_advice(package, extra)) from error


def _advice(package: str | None, extra: str) -> str:
    return f"This needs {package}. Install django-orchestra with its {extra!r} extra."
