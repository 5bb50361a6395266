"""A form's Markdown and HTML as plain text, in headings, paragraphs and the items of lists."""

import re
from html.parser import HTMLParser
from typing import NamedTuple

from orchestra.formats.forms.components import Text
from orchestra.formats.forms.formulas import Scope

# Values are put in last, so that a `*` or a `<` in one is not taken for markup. Until then, a
# number between two characters for private use stands for each.
_STAND_IN = re.compile("\ue000([0-9]{1,6})\ue001")

_HEADING = re.compile(r"#{1,6}\s+(.*)")
_ITEM = re.compile(r"[-*+]\s+(.*)")
_RULE = re.compile(r"[-=*_|: ]{3,}|```\w*")
_LINK = re.compile(r"!?\[([^\[\]]{0,500})\]\(([^()\s]{1,2000})[^()]{0,200}\)")
_ADDRESS = re.compile(r"<((?:https?://|[\w.+-]{1,64}@)[^<>\s]{1,2000})>")
_EMPHASIS = re.compile(r"(?<![\w*\\])(\*{1,3}|_{1,3}|~~|`)(?=\S)([^*`]{1,500}?)(?<=\S)\1(?![\w*])")
_ESCAPED = re.compile(r"\\([-\\`*_{}\[\]()#+.!|])")


class Block(NamedTuple):
    kind: str  # "heading", "paragraph" or "item".
    text: str


def blocks_of(component: Text, scope: Scope) -> list[Block]:
    """Render a text component, and split it into blocks of plain text with the markup removed."""
    if component.syntax in ("plain", "heading"):
        kind = "heading" if component.syntax == "heading" else "paragraph"
        return [Block(kind, component.content(scope))]
    values: dict[str, str] = {}

    def stand_in(value: str) -> str:
        number = str(len(values))
        values[number] = value
        return f"\ue000{number}\ue001"

    source = component.content(scope, stand_in)
    if component.syntax == "markdown":
        source = "".join(map(_as_html, source.splitlines()))

    def put_in(match: re.Match[str]) -> str:
        # The form's own text may imitate a stand-in, to repeat a large value or name none.
        return scope.budget.spend_on(values.get(match[1], ""))

    blocks = [Block(kind, _STAND_IN.sub(put_in, text)) for kind, text in _TextOfHtml().read(source)]
    return [block for block in blocks if block.text.strip()]


def _as_html(line: str) -> str:
    """Convert one line of Markdown to HTML, from which `_TextOfHtml` then takes the text.

    Markdown may contain HTML, so both are read in that one way. None of the HTML reaches a page.
    """
    line = line.strip().removeprefix("> ")
    if not line or _RULE.fullmatch(line):
        return "<p>"
    line = _ADDRESS.sub(r"\1", _LINK.sub(r"\1 (\2)", line))
    # Emphasis is removed twice, since one kind may be nested in another.
    line = _ESCAPED.sub(r"\1", _EMPHASIS.sub(r"\2", _EMPHASIS.sub(r"\2", line)))
    if heading := _HEADING.fullmatch(line):
        return f"<h2>{heading[1]}</h2>"
    if item := _ITEM.fullmatch(line):
        return f"<li>{item[1]}</li>"
    if line.startswith("|"):
        return "<tr><td>" + line.strip("|").replace("|", "<td>")
    # A line that ends with a tag, or inside one, is HTML and gets no line break.
    return f"{line} " if line.endswith(">") or "<" in line.rpartition(">")[2] else f"{line}<br>"


class _TextOfHtml(HTMLParser):
    KINDS = {f"h{level}": "heading" for level in range(1, 7)} | {"li": "item"}
    BLOCKS = {*KINDS, "p", "div", "tr", "dt", "dd", "hr", "pre", "blockquote", "section", "table"}

    def read(self, source: str) -> list[Block]:
        """Return the text of some HTML as blocks, without scripts and styles."""
        self._blocks: list[Block] = []
        self._kind = "paragraph"
        self._text = ""
        self._address = ""
        self._is_code = False  # Whether the parser is inside a <script> or a <style>.
        self.feed(source.replace("<![", "&lt;!["))  # The parser asserts on some of these.
        self.close()
        self._end_the_block()
        return self._blocks

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        # The text inside these two is not for the reader, and is dropped.
        self._is_code = tag in ("script", "style")
        if tag in self.BLOCKS:
            self._end_the_block()
            self._kind = self.KINDS.get(tag, "paragraph")
        elif tag == "br":
            self._text += "\n"
        elif tag in ("td", "th") and self._text.strip():
            self._text += " · "
        elif tag == "img":
            self._text += dict(attrs).get("alt") or ""
        elif tag == "a":
            self._address = dict(attrs).get("href") or ""

    def handle_endtag(self, tag: str) -> None:
        """End the block, or write a link's address after its text unless the text ends with it."""
        self._is_code = False
        if tag in self.BLOCKS:
            self._end_the_block()
        elif tag == "a" and not self._text.endswith(self._address):
            self._text += f" ({self._address})"

    def handle_data(self, data: str) -> None:
        if not self._is_code:
            self._text += data.replace("\n", " ")

    def _end_the_block(self) -> None:
        lines = [" ".join(line.split()) for line in self._text.strip().split("\n")]
        self._blocks.append(Block(self._kind, "\n".join(lines)))
        self._kind, self._text = "paragraph", ""
