from tests.crashes.conftest import spawn, worker  # noqa: F401
