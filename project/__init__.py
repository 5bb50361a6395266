"""A small site that embeds orchestra."""

import os

if os.environ.get("ORCHESTRA_WAKE") == "celery":
    from project import celery  # noqa: F401  So that the web process sends hints through this app.
