"""What the checks of a built draft and of an uploaded one share."""

from collections.abc import Iterator

from django.utils.translation import gettext as _

from orchestra.definition.catalogue import catalogue


class Warn(str):
    """The text of a problem that does not block publishing."""


def message_problems(name: str) -> Iterator[str]:
    """Say why a design may not begin on, wait for or send a message, if it may not."""
    for definition in catalogue.all_in_code():
        nodes = definition.nodes.values()
        if any(node.get("message") == name and node["kind"] != "send" for node in nodes):
            yield _("The site’s own workflows wait for “%s”. Choose another name.") % name
            return
