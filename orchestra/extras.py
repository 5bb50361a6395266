"""Importing optional packages.

Other apps import our modules by name, as Huey imports every app's `tasks`. Such a module must
therefore import cleanly without its extra.
"""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from importlib import import_module

from django.core.exceptions import ImproperlyConfigured


def optional_imports() -> AbstractContextManager[None]:
    """Return a context manager that ignores a missing package, so that a module still imports.

    Code that needs the package calls `require` first.
    """
    return suppress(ModuleNotFoundError)


@contextmanager
def required_imports(*, extra: str) -> Iterator[None]:
    """Re-raise an import error in the block with a message that names the extra to install.

    This is for a module that is of no use without the extra.
    """
    try:
        yield
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(_advice(error.name, extra), name=error.name) from error


def require(package: str, *, extra: str) -> None:
    """Raise `ImproperlyConfigured`, naming the extra to install, if a package is missing."""
    try:
        import_module(package)
    except ModuleNotFoundError as error:
        raise ImproperlyConfigured(_advice(package, extra)) from error


def _advice(package: str | None, extra: str) -> str:
    return f"This needs {package}. Install django-orchestra with its {extra!r} extra."
