"""Parsing an XML file safely, into a tree whose names do not depend on the file's own prefixes."""

import json
import re
from collections.abc import Mapping
from functools import cache, partial
from os import PathLike
from pathlib import Path
from xml.etree.ElementTree import Element, ParseError, TreeBuilder

from defusedxml import DefusedXmlException
from defusedxml.ElementTree import DefusedXMLParser

from orchestra.exceptions import DefinitionError
from orchestra.formats import sources
from orchestra.formats.unread import TrackedElement

MAX_BYTES = 10 * 1024 * 1024
MAX_DEPTH = 100
_DECLARED = re.compile(rb"""\s*<\?xml[^>]*encoding\s*=\s*["']([\w.:-]+)""")

Source = str | PathLike[str] | bytes


def parse(source: Source, prefixes: Mapping[str, str]) -> Element:
    """Read a file. A name in one of the given namespaces gets that prefix in its place."""
    return parse_with(source, Builder(prefixes))


def parse_with(source: Source, builder: "Builder") -> Element:
    parser = DefusedXMLParser(target=builder, forbid_dtd=True)
    try:
        parser.feed(decoded(_bytes(source)).lstrip())
        root: Element = parser.close()
    except DefusedXmlException:
        raise DefinitionError("The file has a DTD, which is not allowed. Remove it.") from None
    except (ParseError, UnicodeError) as error:
        raise DefinitionError(f"The file is not well-formed XML: {error}.") from None
    return root


def _bytes(source: Source) -> bytes:
    """Return the content of a path, or the given bytes, unless it is over the size limit."""
    if not isinstance(source, bytes):
        try:
            with Path(source).open("rb") as file:
                sources.note(source)
                # One byte more shows that a file is too large, without reading all of it.
                source = file.read(MAX_BYTES + 1)
        except (OSError, TypeError, ValueError) as error:
            cause = getattr(error, "strerror", None) or "give a path or bytes"
            raise DefinitionError(f"{str(source)[:200]!r} cannot be read: {cause}.") from None
    if len(source) > MAX_BYTES:
        raise DefinitionError("The file is larger than the limit of 10 MiB.")
    return source


def decoded(data: bytes) -> str:
    """Return a file's text, decoded by its first bytes or else by its XML declaration.

    The XML parser cannot be left to do this. It reads neither UTF-32 nor Shift JIS and the like,
    and believes a declaration that an editor has outdated by saving the file in another encoding.
    """
    encoding: str = json.detect_encoding(data)  # By its byte order mark or its first bytes.
    declared = _DECLARED.match(data[:500]) if encoding == "utf-8" else None
    # A declaration that could be read as ASCII is not in UTF-16 or UTF-32, whatever it says.
    if declared and not re.match(rb"utf-?(16|32)", declared[1], re.IGNORECASE):
        encoding = declared[1].decode()
    try:
        return data.decode(encoding)
    except LookupError:
        raise DefinitionError(f"The file declares the unknown encoding {encoding!r}.") from None
    except UnicodeError as error:
        if encoding == "utf-8" and not data.lstrip().startswith(b"<"):
            raise DefinitionError(
                "The file is not XML. It may be a picture or an archive."
            ) from None
        line = data.count(b"\n", 0, getattr(error, "start", 0)) + 1
        raise DefinitionError(f"The file is not {encoding} at line {line}. Save it so.") from None


class Builder(TreeBuilder):
    """Builds the tree, limits its depth, and writes known namespaces as our standard prefixes."""

    def __init__(self, prefixes: Mapping[str, str]) -> None:
        super().__init__(element_factory=TrackedElement)
        self._short = cache(partial(_with_prefix, prefixes))  # A file repeats a few names often.
        self.depth = 0

    def start(self, tag: str, attributes: dict[str, str], /) -> Element:
        self.depth += 1
        if self.depth > MAX_DEPTH:
            raise DefinitionError(f"The file is nested deeper than the limit of {MAX_DEPTH}.")
        shortened = {self._short(name): value for name, value in attributes.items()}
        return super().start(self._short(tag), shortened)

    def end(self, tag: str, /) -> Element:
        self.depth -= 1
        return super().end(self._short(tag))


def _with_prefix(prefixes: Mapping[str, str], name: str) -> str:
    """Turn `{namespace}local` into `prefix:local`, if the namespace is a known one."""
    namespace, _, local = name[1:].rpartition("}")
    return prefixes[namespace] + local if namespace in prefixes else name
