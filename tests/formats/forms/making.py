"""Short ways to write a form, and to fill it in."""

import json
from html.parser import HTMLParser

from django.http import QueryDict

from orchestra import Workflow, engine
from orchestra.formats.bpmn import xml
from orchestra.formats.forms.files import read_inline, read_json


def camunda(*components, **more):
    return read_json(json.dumps({"id": "f", "type": "default", "components": components, **more}))


def inline(content, namespace="http://camunda.org/schema/1.0/bpmn"):
    source = f"""<definitions xmlns="{xml.MODEL}" xmlns:c="{namespace}"><userTask id="t">
        <extensionElements>{content}</extensionElements></userTask></definitions>"""
    return read_inline(xml.read(source.encode()).root[0])


def field(kind, key, hide=None, **settings):
    conditional = {"conditional": {"hide": hide}} if hide else {}
    return {"type": kind, "key": key, **conditional, **settings}


def options(*values):
    return [{"label": str(value).title(), "value": value} for value in values]


def results(file, data, **variables):
    form = file.form_class(data, variables=variables)
    assert form.errors == {}
    return form.results(form.cleaned_data)


def errors(file, data, **variables):
    found = file.form_class(data, variables=variables).errors.as_data()
    return {name: some[0].code for name, some in found.items()}


def page_of(file, **variables):
    return str(file.form_class(variables=variables))


def task_with(file, **variables):
    flow = Workflow("w")
    flow.begin.then(flow.task("t", form=file.form_class, shared=True)).then(flow.wait("after"))
    return engine.start(flow, variables=variables).tasks.get()


class _Inputs(HTMLParser):
    def __init__(self, page):
        super().__init__()
        self.values, self.open = QueryDict(mutable=True), None
        self.feed(page)

    def handle_starttag(self, tag, attributes):
        given = dict(attributes)
        if "disabled" in given:
            return
        if tag in ("select", "textarea"):
            self.open = tag, given["name"]
        elif tag == "option" and "selected" in given and self.open:
            self.values[self.open[1]] = given["value"]
        elif given.get("type") in ("checkbox", "radio"):
            if "checked" in given:
                self.values.appendlist(given["name"], given.get("value", "on"))
        elif tag == "input" and given.get("type") != "file":
            self.values[given["name"]] = given.get("value", "")

    def handle_data(self, data):
        if self.open and self.open[0] == "textarea":
            self.values[self.open[1]] = data.removeprefix("\n")

    def handle_endtag(self, tag):
        if self.open and tag == self.open[0]:
            self.open = None


def posted(page, changes=None):
    """Give what a browser would post from a page. A change to None unticks a box."""
    values = _Inputs(page).values
    for name, value in (changes or {}).items():
        values.setlist(name, value if isinstance(value, list) else [value])
        if value is None:
            del values[name]
    return values
