"""Finding what a reader has left unread in an XML file, so that nothing is ignored in silence.

Each element records what a reader asks of it. When reading is over, `find_unread` lists the rest,
except for what the file's format declares to be cosmetic.
"""

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple
from xml.etree.ElementTree import Element

_ITSELF = ""  # Among the names of the attributes that were read, this stands for the element.


class TrackedElement(Element):
    """An element that records what `get`, `find`, `findall` and `findtext` return as read.

    Iteration, `iter`, `iterfind` and `attrib` record nothing, so they serve to look ahead.
    """

    def __init__(self, tag: str, attributes: dict[str, str]) -> None:
        super().__init__(tag, attributes)
        self.read: set[str] = set()

    def get(self, key: str, default: Any = None) -> Any:
        self.read.add(key)
        return super().get(key, default)

    def findall(self, path: str, namespaces: Any = None) -> list[Element]:
        tag, _, rest = path.partition("/")
        children = list(map(note_read, super().findall(tag)))
        return [inner for child in children for inner in child.findall(rest)] if rest else children

    def find(self, path: str, namespaces: Any = None) -> Element | None:
        child = super().find(path)
        return None if child is None else note_read(child)

    def findtext(self, path: str, default: Any = None, namespaces: Any = None) -> Any:
        child = self.find(path)
        return default if child is None else child.text or ""


def _record_of(element: Element) -> set[str]:
    """Return the set in which an element records what was read of it, for the caller to change.

    An element that is not tracked gives a new, empty set.
    """
    return element.read if isinstance(element, TrackedElement) else set()


def was_read(element: Element) -> bool:
    return _ITSELF in _record_of(element)


def note_read(element: Element) -> Element:
    _record_of(element).add(_ITSELF)
    return element


def note_all_read(element: Element) -> None:
    """Count an element and all inside it as read, as when a function takes its place."""
    for part in element.iter():
        _record_of(part).update([_ITSELF, *part.attrib])


def forget_reading(root: Element) -> None:
    """Mark every element and attribute in a tree as unread again."""
    for element in root.iter():
        _record_of(element).clear()


@dataclass(frozen=True)
class Cosmetics:
    """What a file format may leave unread without a warning."""

    element: Callable[[Element], bool]  # Neither it nor anything inside it is reported.
    containers: Collection[str]  # Tags that are not reported, though what is inside them may be.
    attribute: Callable[[Element, str], bool]


class Unread(NamedTuple):
    path: tuple[Element, ...]  # From the element at which the search began, down to this one.
    attribute: str = ""  # It is empty if the whole element is unread.


def find_unread(path: tuple[Element, ...], cosmetics: Cosmetics) -> Iterator[Unread]:
    """Yield the last element of `path` if it is unread, and otherwise what is unread in it."""
    element = path[-1]
    if cosmetics.element(element):
        return
    if not was_read(element) and element.tag not in cosmetics.containers:
        yield Unread(path)
        return
    if element.attrib:
        yield from unread_attributes(path, cosmetics)
    for child in element:
        yield from find_unread((*path, child), cosmetics)


def unread_attributes(path: tuple[Element, ...], cosmetics: Cosmetics) -> Iterator[Unread]:
    element = path[-1]
    read = _record_of(element)
    for name in element.attrib:
        if name not in read and not cosmetics.attribute(element, name):
            yield Unread(path, name)
