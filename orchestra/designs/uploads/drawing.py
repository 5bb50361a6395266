"""An uploaded design's diagram, as the analyst drew it."""

from dataclasses import replace

from django.utils import translation
from django.utils.safestring import SafeString, mark_safe

from orchestra.core import diagram
from orchestra.core.diagram import Marks
from orchestra.designs.setting import Setting
from orchestra.designs.uploads.assembly import UploadAssembly


def draw(setting: Setting, marks: Marks) -> SafeString:
    """Return the SVG. It is laid out only if the file has no drawing."""
    built = UploadAssembly(setting.name, setting.blueprint, setting.toolbox)
    picture = built.reading.reader.picture
    names = {
        picture.origins.get(node.id): node.label
        for node in setting.blueprint.nodes
        if node.label != getattr(built.outlined.get(node.id), "label", node.label)
    }
    picture.figures = [replace(one, name=names.get(one.id, one.name)) for one in picture.figures]
    # A collapsed subprocess stands for what is in it, but must lead to its own panel.
    shown = (id for id in marks.links if picture.origins.get(id) not in picture.hidden_in)
    if picture.figures and not marks.live:
        marks = replace(marks, links={id: marks.links[id] for id in shown})
    definition = built.definition(setting.tenant)
    labels = {id: str(label) for id, label in definition.labels.items()}
    graph = definition.graph_as_written
    return mark_safe(diagram.draw(graph, marks, labels, translation, picture))
