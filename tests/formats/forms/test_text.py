"""What a form only shows. None of it is markup on our page."""

import html
import re

import pytest

from tests.formats.forms.making import camunda, field, page_of

MARKUP = '<img src="/x" onerror="go()"><script>go()</script>'


def words(page):
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", page)).split())


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("# Title\n\n**Bold** and _thin_ snake_case_name", "Title Bold and thin snake_case_name"),
        ("* [Terms](https://example.com/t)", "Terms (https://example.com/t)"),
        ("| a | b |\n|---|---|\n| 1 | 2 |", "a · b 1 · 2"),
        ("1 < 2 &amp; <b>so</b> on", "1 < 2 & so on"),
        ("Sum: **{{ sum(ns) }}**{{ missing }}", "Sum: 3"),
        ("{{ odd }}", "*a* <b>"),
        ("{{#if count(ns) > 1}}many{{/if}}{{#if false}}none{{/if}}", "many"),
        ("{{#loop rows}}{{name}}/{{this.name}}/{{parent.ns[1]}} {{/loop}}", "A/A/1 B/B/1"),
        ('="## " + rows[2].name', "B"),
    ],
)
def test_text_is_filled_in_and_readable(text, shown):
    file = camunda({"type": "text", "text": text})
    page = page_of(file, ns=[1, 2], odd="*a* <b>", rows=[{"name": "A"}, {"name": "B"}])
    assert file.warnings == []
    assert words(page).removesuffix(" Update the form from my answers") == shown


def test_nothing_in_a_file_or_a_variable_becomes_markup():
    said = {"label": MARKUP, "description": "{{x}}", "appearance": {"prefixAdorner": MARKUP}}
    file = camunda(
        {"type": "text", "text": MARKUP + "&lt;img src=x&gt; {{x}}"},
        {"type": "html", "content": MARKUP + "<style>p {}</style><p>Hello {{x}}</p>"},
        {"type": "image", "source": "https://example.com/a.png", "alt": MARKUP},
        {"type": "iframe", "url": "=x", "label": MARKUP},
        {"type": "documentPreview", "dataSource": "=[{metadata: {fileName: x}}]"},
        {"type": "table", "dataSource": "=[{a: x}]", "columns": [{"key": "a", "label": MARKUP}]},
        {"type": "group", "label": MARKUP, "components": [field("textfield", MARKUP, **said)]},
        field("radio", "r", values=[{"label": MARKUP, "value": MARKUP}], **said),
        field("textfield", "t", validate={"pattern": "^a$", "patternErrorMessage": MARKUP}),
    )
    page = str(file.form_class({"t": "b", "r": "<img>"}, variables={"x": MARKUP}))
    assert re.findall(r"<(?:img|script|style|iframe|a)\b", page) == []
    assert "<img" not in file.form_class(variables={"x": MARKUP})["r"].as_field_group()
    assert "Hello" in page
    assert "p {}" not in page
    assert "https://example.com/a.png" in page


def test_a_table_shows_its_rows_and_says_how_many_it_leaves_out():
    columns = '=[{key: "n", label: "Number"}]'
    file = camunda({"type": "table", "dataSource": "=rows", "columnsExpression": columns})
    shown = words(page_of(file, rows=[{"n": n} for n in range(203)]))
    assert shown.startswith("Number 0 1 2")
    assert "199 3 more rows are not shown." in shown
