"""Reading an upload with the ordinary BPMN reader, so that its nodes have a blueprint's ids.

A release's graph is stored with these ids, so the way in which they are made must never change.
"""

import re
from typing import Any, NamedTuple
from xml.etree.ElementTree import Element

from django.utils.translation import gettext as _

from orchestra.core.graph.document import BEGIN, begin_of
from orchestra.core.graph.problems import Problem
from orchestra.definition.toolbox import Toolbox
from orchestra.designs.blueprint import ID, MAX_NODES, START, Upload, check_node_count
from orchestra.designs.uploads.bundle import processes_in
from orchestra.exceptions import DefinitionError, InvalidInput
from orchestra.formats.bpmn import dialects, elements, loading, process, xml
from orchestra.formats.bpmn.reader import Reader
from orchestra.formats.companions import Companions
from orchestra.formats.forms.folders import FormFolder
from orchestra.models.fields import digest
from orchestra.words import quoted

MAX_FLOWS = 4 * MAX_NODES


class Reading(NamedTuple):
    reader: Reader
    forms: FormFolder
    start_form: Any  # The toolbox's, or else the file's, or None.
    kept_settings: dict[str, str]  # By node, as JSON: what an export has kept that BPMN cannot say.

    def in_words(self, problem: Problem) -> str:
        """Return a problem's message, with the diagram's names in place of ids."""

        def name_of(id: str) -> str:
            caption = self.reader.caption_of(id)
            return caption and quoted(caption)

        return problem.message_with_names(name_of)


def read(upload: Upload, toolbox: Toolbox) -> Reading:
    """Read the files afresh, or raise `InvalidInput` if they have what orchestra cannot run."""
    try:
        reading = _read(upload, toolbox)
    except DefinitionError as error:
        raise InvalidInput(str(error)) from None
    if unsupported := reading.reader.unsupported[:5]:
        raise InvalidInput(
            "\n".join(f"{reading.in_words(one)} {one.advice}" for one in unsupported)
        )
    return reading


def _read(upload: Upload, toolbox: Toolbox) -> Reading:
    file = xml.read(upload.diagram.encode())
    chosen = _process_of(upload, file)
    contents = [element for element, _parent in elements.contents(chosen)]
    check_node_count(sum(element.tag in elements.NODES for element in contents))
    if sum(element.tag == "sequenceFlow" for element in contents) > MAX_FLOWS:
        raise InvalidInput(_("A design can have at most %d paths.") % MAX_FLOWS)
    ids = _ids_of(chosen, contents)
    # They are taken off the elements, since the ordinary reader would report them as ignored.
    kept = {ids[one]: text for one in contents if (text := one.attrib.pop("orchestra:design", ""))}
    reader = process.read(file, chosen, dialects.detect(file, None), ids)
    for element in (element for element in contents if element.tag in elements.NODES):
        reader.picture.origins.setdefault(ids[element], element.get("id", ""))
    forms = FormFolder({name: text.encode() for name, text in upload.forms.items()})
    decisions = [text.encode() for text in upload.decisions.values()]
    options = {"subject": toolbox._facts.subject, "start_form": toolbox._facts.start_form}
    Companions(decisions or None, forms, external=False).apply(reader, options)
    return Reading(reader, forms, options["start_form"], kept)


def _process_of(upload: Upload, file: xml.File) -> Element:
    try:
        return loading.choose(file.root, upload.process or None)
    except DefinitionError:
        if not (processes := processes_in(upload.diagram)):
            raise InvalidInput(_("The file has no process with any steps.")) from None
        names = [f"{id} ({name})" if name else id for id, name in list(processes.items())[:10]]
        text = _("Say under “Process” which of the file’s processes to use: %s.")
        raise InvalidInput(text % ", ".join(names)) from None


def _ids_of(chosen: Element, contents: list[Element]) -> dict[Element, str]:
    """Give each element the id of its node. The plain start event stands for the design's start."""
    own = {one: one.get("orchestra:id") or one.get("id", "").strip() for one in (chosen, *contents)}
    starts = [one for one in elements.children(chosen, "startEvent") if own[one] != BEGIN]
    starts.sort(key=lambda one: any(part.tag.endswith("EventDefinition") for part in one))
    # An export has a gateway with that id already.
    first = [one for one in chosen if one.get("orchestra:id") == START] or starts
    ids = {one: START if one in first[:1] else id_for(id) for one, id in own.items()}
    for one, parent in elements.contents(chosen):  # An export draws each scope's own beginning.
        beginning = begin_of(None if parent is chosen else ids[parent])
        if one.tag == "startEvent" and one.get("orchestra:id") == beginning:
            ids[one] = beginning
    return ids


def id_for(given: str) -> str:
    """Return an element's id if a node can have it, and else one that is made from it."""
    if re.fullmatch(ID, given) and given != START:
        return given
    stem = re.sub(r"[^a-z0-9]+", "_", given.lower()).lstrip("_0123456789")[:28].rstrip("_")
    return f"{stem or 'node'}_{digest(given)[:8]}"
