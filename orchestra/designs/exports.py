"""A design as BPMN for a modelling tool, with its forms and tables as files beside it."""

import json
from io import BytesIO
from pathlib import PurePosixPath
from typing import Any
from zipfile import ZIP_DEFLATED, ZipFile

from defusedxml.minidom import parseString
from django.utils.translation import gettext as _

from orchestra.designs import blueprint as parts
from orchestra.designs.assembly import Assembly
from orchestra.designs.blueprint import KEPT_IN_AN_EXPORT, START, Node
from orchestra.designs.setting import Setting
from orchestra.designs.uploads.assembly import UploadAssembly
from orchestra.designs.uploads.outline import Outline, own_settings
from orchestra.exceptions import InvalidInput
from orchestra.formats.bpmn import writing, xml

_FLOWABLE = "http://flowable.org/bpmn"


def as_files(setting: Setting) -> dict[str, bytes]:
    """Return each file by its name. The first is the diagram."""
    return _of_an_upload(setting) if setting.blueprint.upload else _of_a_built_design(setting)


def as_archive(files: dict[str, bytes]) -> bytes:
    with ZipFile(buffer := BytesIO(), "w", ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def _of_an_upload(setting: Setting) -> dict[str, bytes]:
    """Give the files back, with the names, instructions and questions as they are now."""
    upload = setting.blueprint.upload
    assert upload
    built = UploadAssembly(setting.name, setting.blueprint, setting.toolbox)
    reader = built.reading.reader
    document = parseString(upload.diagram.encode())
    elements = {one.getAttribute("id"): one for one in _elements_of(document)}
    companions = upload.decisions | upload.forms
    plain_nodes = Outline(built.reading).plain_nodes
    is_edited = False
    for node in setting.blueprint.nodes:
        base = built.outlined.get(node.id, node)
        element = elements.get(reader.picture.origins.get(node.id))
        if element is None:
            continue
        if node.model_dump(include=KEPT_IN_AN_EXPORT) != base.model_dump(include=KEPT_IN_AN_EXPORT):
            own = own_settings(node, plain_nodes[node.id])
            _keep_settings(element, node.model_dump(include=KEPT_IN_AN_EXPORT & own.keys()))
            is_edited = True
        if node.label != base.label:
            element.setAttribute("name", _plain(node.label))
            is_edited = True
        if isinstance(node, parts.Task) and node.instructions != getattr(base, "instructions", ""):
            _document(element, node.instructions)
            is_edited = True
        if (form := getattr(node, "form", None)) and form != getattr(base, "form", None):
            companions[f"{node.id}.form"] = _form_file(form, node)
            _refer_to_the_form(element, node)
            is_edited = True
    diagram = document.toxml(encoding="UTF-8") if is_edited else upload.diagram.encode()
    files = {f"{setting.name}.bpmn": diagram}
    for name, text in companions.items():
        # An imported design may give a file any name, and an archive must not lead out of itself.
        plain = PurePosixPath(name.replace("\\", "/")).name.lstrip(".") or "file"
        while plain in files:
            plain = f"_{plain}"
        files[plain] = text.encode()
    return files


def _of_a_built_design(setting: Setting) -> dict[str, bytes]:
    built = Assembly(setting.name, setting.blueprint, setting.toolbox).definition(setting.tenant)
    if built.problems:
        raise InvalidInput(_("Put the draft’s errors right before you export it as BPMN."))
    labels = {id: _plain(str(label)) for id, label in built.labels.items()}
    texts = {id: _plain(str(text)) for id, text in built.descriptions.items()}
    document = parseString(writing.export(built.graph, _plain(str(built.label)), labels, texts))
    elements = {one.getAttribute("orchestra:id"): one for one in _elements_of(document)}
    for id, element in elements.items():
        if id and id not in labels and element.tagName.endswith(("Gateway", "endEvent")):
            element.setAttribute("name", "")  # It would be the id.
    start = setting.blueprint.start
    companions = {}
    for node in (node for node in setting.shape.in_order if node.id in elements):
        element = elements[":begin" if node is start else node.id]
        if kept := node.model_dump(include=KEPT_IN_AN_EXPORT, exclude_defaults=True):
            _keep_settings(elements[node.id], kept)
        if isinstance(node, parts.ForPeople) and node.instructions:
            _document(element, node.instructions)
        owner = start if getattr(node, "corrects", False) else node
        is_the_toolboxs = owner is start and setting.toolbox._facts.start_form
        if (form := getattr(owner, "form", None)) and not is_the_toolboxs:
            companions[f"{owner.id}.form"] = _form_file(form, owner).encode()
            _refer_to_the_form(element, owner)
        if isinstance(node, parts.Table) and node.dmn:
            companions[f"{node.id}.dmn"] = _decision_file(node)
            _refer_to_the_decision(element, node)
    return {f"{setting.name}.bpmn": document.toxml(encoding="UTF-8"), **companions}


def _keep_settings(element: Any, settings: dict[str, Any]) -> None:
    """Write the settings that BPMN cannot say, in place of any that the element has."""
    if element.hasAttributeNS(xml.OURS, "design"):
        element.removeAttributeNS(xml.OURS, "design")
    if not element.ownerDocument.documentElement.hasAttribute("xmlns:orchestra"):
        element.setAttribute("xmlns:orchestra", xml.OURS)
    element.setAttribute("orchestra:design", json.dumps(settings))


def _elements_of(document: Any) -> list[Any]:
    return list(document.getElementsByTagNameNS(xml.MODEL, "*"))


def _plain(text: str) -> str:
    """Drop the control characters that XML cannot hold."""
    return writing.NOT_IN_XML.sub(" ", text)


def _children(element: Any, name: str) -> list[Any]:
    return [one for one in element.childNodes if getattr(one, "localName", None) == name]


def _new_child(element: Any, name: str) -> Any:
    """Make an element of BPMN's own, with the prefix that its parent has."""
    tag = f"{element.prefix}:{name}" if element.prefix else name
    return element.ownerDocument.createElementNS(xml.MODEL, tag)


def _document(element: Any, text: str) -> None:
    for earlier in _children(element, "documentation")[:1]:
        element.removeChild(earlier)
    documentation = element.insertBefore(_new_child(element, "documentation"), element.firstChild)
    documentation.appendChild(element.ownerDocument.createTextNode(_plain(text)))


def _form_id(node: Node) -> str:
    return f"{'request' if node.id == START else node.id}_form"


def _form_file(form: parts.Form, node: Node) -> str:
    return json.dumps(form | {"id": _form_id(node)}, indent=2, ensure_ascii=False) + "\n"


def _refer_to_the_form(element: Any, node: Node) -> None:
    """Have an element name a node's form, in the way of the engine that the file is for."""
    if definitions := element.getElementsByTagNameNS("*", "formDefinition"):
        for name in {"formKey", "externalReference"} & set(definitions[0].attributes.keys()):
            definitions[0].removeAttribute(name)
        definitions[0].setAttribute("formId", _form_id(node))
        return
    for attribute in list(element.attributes.values()):
        if attribute.localName in ("formKey", "formRef", "formRefBinding", "formRefVersion"):
            element.removeAttributeNode(attribute)
    if not element.ownerDocument.documentElement.hasAttribute("xmlns:camunda"):
        element.setAttribute("xmlns:camunda", writing.NAMESPACES["xmlns:camunda"])
    element.setAttribute("camunda:formRef", _form_id(node))
    element.setAttribute("camunda:formRefBinding", "deployment")


def _decision_file(node: parts.Table) -> bytes:
    document = parseString(node.dmn.encode())
    for decision in document.getElementsByTagNameNS("*", "decision")[:1]:
        decision.setAttribute("id", node.id)
    return bytes(document.toxml(encoding="UTF-8"))


def _refer_to_the_decision(element: Any, node: parts.Table) -> None:
    """Name the decision as Flowable does, since there too each output becomes a variable."""
    element.setAttribute("xmlns:flowable", _FLOWABLE)
    element.setAttribute("flowable:type", "dmn")
    field = element.ownerDocument.createElementNS(_FLOWABLE, "flowable:field")
    field.setAttribute("name", "decisionTableReferenceKey")
    field.setAttribute("stringValue", node.id)
    holder = element.insertBefore(_new_child(element, "extensionElements"), element.firstChild)
    holder.appendChild(field)
