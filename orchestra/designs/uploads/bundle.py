"""Sorting the files that an author has chosen into a diagram, decisions and forms."""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from django.utils.translation import gettext as _

from orchestra.core.values import UNSTORABLE_TEXT
from orchestra.designs.blueprint import MAX_FILES, MAX_LABEL, Upload
from orchestra.exceptions import DefinitionError, InvalidInput
from orchestra.formats import dmn, xml
from orchestra.formats.bpmn import elements
from orchestra.formats.bpmn import xml as bpmn_xml
from orchestra.formats.forms.files import parse_json, read_json
from orchestra.formats.forms.reading import Unreadable

MAX_BYTES = 3 * 1024 * 1024  # Of all the files together.

_DECLARATION = re.compile(r"^<\?xml[^>]*\?>\s*")
_UTF_8 = '<?xml version="1.0" encoding="UTF-8"?>\n'


class File(NamedTuple):
    name: str
    content: bytes


def is_a_design(file: File) -> bool:
    """Say whether a file is meant as an exported design. A form may be named `.json` too."""
    if not (text := _json_text(file)):
        return file.name.lower().endswith(".json")
    is_a_form = '"components"' in text or '"fields"' in text
    return not is_a_form or ('"format"' in text and '"workflow"' in text and '"nodes"' in text)


def upload_of(files: Sequence[File], earlier: Upload | None = None, process: str = "") -> Upload:
    """Make an upload of some files, together with those of `earlier` that are still referred to.

    `process` is the id of the process to use, if the diagram has several.
    """
    if len(files) > MAX_FILES:
        raise InvalidInput(_("At most %d files can be uploaded at once.") % MAX_FILES)
    if sum(len(file.content) for file in files) > MAX_BYTES:
        raise InvalidInput(_("The files together are larger than the limit of 3 MiB."))
    sorted_files: dict[str, dict[str, str]] = {"diagrams": {}, "decisions": {}, "forms": {}}
    for file in files:
        with _blaming(file.name):
            sort, text = _read(file)
            if sorted_files[sort].setdefault(file.name[-MAX_LABEL:], text) != text:
                raise InvalidInput(_("Two different files have this name."))
    diagrams = list(sorted_files.pop("diagrams").values())
    if len(diagrams) > 1:
        raise InvalidInput(_("Choose one BPMN file. Each is a design of its own."))
    if not (diagrams or earlier):
        raise InvalidInput(_("Choose the BPMN file too, together with its tables and forms."))
    diagram = diagrams[0] if diagrams or not earlier else earlier.diagram
    if earlier:
        users = "".join([diagram, *sorted_files["decisions"].values()])
        for sort, given in sorted_files.items():
            given |= _still_needed(sort, getattr(earlier, sort), given, users)
        if not process and earlier.process in processes_in(diagram):
            process = earlier.process
    companions = {sort: dict(sorted(given.items())) for sort, given in sorted_files.items()}
    return Upload.checked(diagram=diagram, process=process, **companions)


def processes_in(diagram: str) -> dict[str, str]:
    """Give the name of each process that has any nodes, by its id."""
    processes = elements.children(bpmn_xml.read(diagram.encode()).root, "process")
    drawn = (one for one in processes if elements.children(one, *elements.NODES))
    return {one.get("id", ""): elements.name_of(one) for one in drawn}


def _read(file: File) -> tuple[str, str]:
    """Return what sort of file it is, and its text, which is the same however it was saved."""
    if file.content.startswith(b"PK\3\4"):
        raise InvalidInput(_("It is an archive. Unpack it, and choose the files in it."))
    if not file.content.strip():
        raise InvalidInput(_("The file is empty."))
    if text := _json_text(file):
        parse_json(file.content)
        if is_a_design(file):
            raise InvalidInput(_("It is no form. An exported design is imported by itself."))
        return "forms", _with_plain_line_ends(text)
    root = xml.parse(file.content, {})
    text = _UTF_8 + _DECLARATION.sub("", _with_plain_line_ends(xml.decoded(file.content)))
    if "omg.org/spec/DMN/" in root.tag:
        dmn.Decisions.from_dmn(text.encode())
        return "decisions", text
    bpmn_xml.read(text.encode())
    return "diagrams", text


def _json_text(file: File) -> str:
    """Return a file's text if it begins as a JSON object does, or else ""."""
    text = file.content.decode(json.detect_encoding(file.content), "replace")
    return text if text.lstrip().startswith("{") else ""


def _with_plain_line_ends(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n").strip() + "\n"


def _still_needed(
    sort: str, earlier: dict[str, str], given: dict[str, str], users: str
) -> dict[str, str]:
    """Return the earlier files that `users` mentions, and that no new file stands in for."""
    replaced = {id for text in given.values() for id in _ids_in(sort, text)}
    kept = {}
    for name, text in earlier.items():
        ids = _ids_in(sort, text)
        others = (other for other in earlier.values() if other is not text)
        mentions = "".join([users, *others])
        is_used = any(word in mentions for word in (name, *ids))
        if is_used and name not in given and not ids & replaced:
            kept[name] = text
    return kept


def _ids_in(sort: str, text: str) -> set[str]:
    if sort == "forms":
        return {read_json(text).id} - {""}
    return {decision.id for decision in dmn.every(dmn.Decisions.from_dmn(text.encode()))}


@contextmanager
def _blaming(name: str) -> Iterator[None]:
    """Have an error say which file it is about."""
    try:
        yield
    except (DefinitionError, InvalidInput, Unreadable) as error:
        raise InvalidInput(f"{UNSTORABLE_TEXT.sub('', name)[:MAX_LABEL]}: {error}") from None
