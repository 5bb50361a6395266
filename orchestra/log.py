"""Log records. Each has the attributes `event`, `instance`, `workflow` and `node`."""

import logging
from typing import Any

logger = logging.getLogger("orchestra")


def extra(event: str, instance: Any = "", workflow: str = "", node: str = "") -> dict[str, str]:
    return {"event": str(event), "instance": str(instance), "workflow": workflow, "node": node}


def failure(event: str, about: str, instance: Any = "", node: str = "") -> None:
    """Log the exception that is being handled."""
    logger.exception("%s: %s", event, about, extra=extra(event, instance, node=node))
