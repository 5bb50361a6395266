"""Warnings about what a Camunda 8 installation (a cluster) provides, and orchestra does not."""

import re
from xml.etree.ElementTree import Element

from orchestra.core.values.mistakes import show
from orchestra.formats.bpmn import elements, formulas
from orchestra.formats.bpmn.reader import Reader
from orchestra.formats.unread import note_all_read

_CAMUNDAS_OWN = re.compile(r"(?<![\w.])camunda(?:\.\w+)+")


def report(reader: Reader) -> None:
    """Warn of the cluster variables and the inbound connectors on which the process relies."""
    # Camunda 8's files are among those that mark FEEL with "=".
    if reader.dialect.feel_after_a_sign:
        _warn_of_cluster_variables(reader)
    for element in reader.parents:
        if element.tag in elements.EVENTS or element.tag == "receiveTask":
            _warn_of_inbound_connector(reader, element)


def _warn_of_cluster_variables(reader: Reader) -> None:
    """Warn of expressions that read `camunda.…`, which only a Camunda 8 cluster defines."""
    names: dict[Element, set[str]] = {}
    for part in (reader.process, *reader.root.iterfind("message")):
        for owner, text in elements.texts(part):
            if text.startswith("="):
                for name in _CAMUNDAS_OWN.findall(formulas.without_texts(text)):
                    names.setdefault(owner, set()).add(name)
    for owner, found in names.items():
        what = f"reads {', '.join(sorted(found))[:200]}, which only Camunda's cluster provides"
        hint = (
            "It has no value here, unless the site gives each instance a variable 'camunda' with"
            " those members, as from_bpmn's variables= does."
        )
        reader.warn(owner, what, hint)


def _warn_of_inbound_connector(reader: Reader, element: Element) -> None:
    """Warn if Camunda would trigger this element from outside, as by a webhook."""
    for holder in element.iterfind("extensionElements/*"):
        # Unlike `get`, `attrib` notes nothing as read, so other properties are still reported.
        properties = {part.attrib.get("name"): part.attrib.get("value") for part in holder}
        if holder.tag == "zeebe:properties" and (kind := properties.get("inbound.type")):
            note_all_read(holder)
            what = (
                f"has the inbound connector {show(kind)}, which orchestra does not run."
                " Its webhook, subscription or polling will not exist"
            )
            call = _call_that_reaches(reader, element)
            reader.warn(element, what, f"Call {call} from a view or a job of your own.")


def _call_that_reaches(reader: Reader, element: Element) -> str:
    """Return the Python call, as text for a hint, that would trigger this event."""
    for node in reader.draft.nodes:
        if reader.picture.origins.get(node["id"]) == element.get("id") and "message" in node:
            key = ", key=…" if node.get("match") else ""
            return f"engine.send({show(node['message'])}{key}, variables=…)"
    if element.tag == "startEvent":
        return f"engine.start({show(reader.name)}, variables=…)"
    return "engine.send with the name of its message"
