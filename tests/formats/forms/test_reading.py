"""Reading the three kinds of form, and finding them in folders."""

import json
from datetime import date
from decimal import Decimal

import pytest

from orchestra.exceptions import DefinitionError
from orchestra.formats.forms import limits
from orchestra.formats.forms.files import read_json
from orchestra.formats.forms.folders import FormFolder
from tests.formats.forms.making import camunda, errors, field, inline, page_of, results

TEXT = json.dumps({"id": "a", "components": [field("textfield", "café")]}, ensure_ascii=False)


def nested(depth):
    return {"type": "group", "components": [nested(depth - 1)] if depth else []}


@pytest.mark.parametrize(
    ("component", "said"),
    [
        (field("signature", "x"), "unknown type 'signature'"),
        (field("textfield", "x", invented=1), "'invented'"),
        (field("textfield", "x", properties={"a": "b"}), "'properties'"),
        (field("textfield", "x", validate={"min": 1}), "'validate.min'"),
        (field("textfield", "x", hide="=1 +"), "always shown"),
        (field("textfield", "x", hide="=invented(1)"), "no function 'invented'"),
        (field("textfield", "x", hide="done"), "does not start with ="),
        (field("textfield", "x", readonly="=("), "cannot be changed"),
        (field("textfield", "x", label="{{#if a}}"), "shown as written"),
        (field("button", "x", action="reset"), "left out"),
        ({"type": "iframe", "id": "x", "url": "https://example.com"}, "not shown"),
    ],
)
def test_what_is_not_run_is_a_warning_that_names_the_field(component, said):
    file = camunda(component)
    [warning] = file.warnings
    assert warning.startswith("The field 'x' ")
    assert said in warning
    assert errors(file, {}) == {}


@pytest.mark.parametrize(
    ("source", "said"),
    [
        ("{", "line 1, column 2"),
        (b'{"id": "\xe9"}', "UTF-8"),
        ("[]", "not a form"),
        ("[" * 100_000, "nested deeper"),
        (" " * (limits.MAX_BYTES + 1), "2 MiB"),
        ('{"components": 1}', "not a list"),
        ('{"components": [], "a": 1e99999}', "too long"),
        ([{"type": "number"}], "no key"),
        ([field("number", "x", validate={"min": "many"})], "not a number"),
        ([field("number", "x", validate={"max": "=1 +"})], "cannot be read"),
        ([field("number", "x", validate={"required": "yes"})], "not true or false"),
        ([field("number", "x", validate="required")], "not an object"),
        ([field("textfield", "x", validate={"pattern": "("})], "not a regular expression"),
        ([field("textfield", "x", validate={"pattern": "(a{999}){999}"})], "cannot be read"),
        ([field("textfield", "x", validate={"validationType": "iban"})], "'iban'"),
        ([field("signature", "x", validate={"required": True})], "unknown type"),
        ([{"type": "tabs", "components": [field("number", "x")]}], "unknown type"),
        ('{"fields": [{"id": "x", "type": "signature", "required": true}]}', "unknown type"),
        ([field("number", "a..b")], "names no variable"),
        ([field("number", "a"), field("number", "a.b")], "inside 'a'"),
        ([{"type": "spacer"}] * (limits.MAX_COMPONENTS + 1), "500 components"),
        ([nested(limits.MAX_DEPTH + 1)], "nested deeper"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_form_that_cannot_be_shown_is_a_problem_and_is_never_valid(source, said):
    file = camunda(*source) if isinstance(source, list) else read_json(source)
    [problem] = file.problems
    assert said in problem
    assert errors(file, {}) == {"__all__": "fault"}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-32"])
def test_a_file_is_read_however_it_was_saved(encoding):
    file = read_json(TEXT.replace(", ", ",\r\n").encode(encoding))
    assert results(file, {"café": "x"}) == {"café": "x"}


FORM_DATA = """<c:formData businessKey="who">
  <c:formField id="who" label="For ${name}" defaultValue="Dear ${name}">
    <c:validation><c:constraint name="required"/><c:constraint name="maxlength" config="8"/>
      <c:constraint name="validator" config="org.example.Check"/></c:validation>
  </c:formField>
  <c:formField id="days" type="long" defaultValue="${usual}">
    <c:validation><c:constraint name="min" config="1"/><c:constraint name="max" config="10"/>
    </c:validation>
  </c:formField>
  <c:formField id="from" type="date" defaultValue="02/01/2030"/>
  <c:formField id="ok" type="boolean">
    <c:validation><c:constraint name="required"/></c:validation></c:formField>
  <c:formField id="kind" type="enum"><c:value id="a" name="Annual"/></c:formField>
  <c:formField id="name"><c:validation><c:constraint name="readonly"/></c:validation></c:formField>
</c:formData>"""


def test_form_data():
    file = inline(FORM_DATA)
    variables = {"name": "Ann", "usual": 3}
    assert "For Ann" in page_of(file, **variables)
    stored = results(file, {"kind": "a", "name": "Eve"}, **variables)
    assert stored == {
        "who": "Dear Ann",
        "days": 3,
        "from": date(2030, 1, 2),
        "ok": False,
        "kind": "a",
    }
    refused = errors(file, {"who": "", "days": 10, "kind": "Annual"})
    assert refused == {"who": "required", "days": "max_value", "kind": "invalid_choice"}
    business_key, validator = file.warnings
    assert "business key" in business_key
    assert "'who' has the setting 'validation.validator'" in validator


def test_form_properties():
    file = inline(
        """<c:formProperty id="room" variable="place" required="true"/>
        <c:formProperty id="street" expression="#{address.street}"/>
        <c:formProperty id="rate" type="double" default="1.5" writable="false"/>
        <c:formProperty id="day" type="date" datePattern="MM-dd-yyyy" default="01-02-2030"/>
        <c:formProperty id="twice" name="Twice" expression="${n * 2}" writable="false"/>
        <c:formProperty id="secret" readable="false"/>""",
        "http://flowable.org/bpmn",
    )
    assert results(file, {"room": "A", "street": "B", "rate": 9}, address={"zip": "1"}) == {
        "place": "A",
        "address": {"zip": "1", "street": "B"},
        "rate": Decimal("1.5"),
        "day": date(2030, 1, 2),
    }
    assert "Twice: 4" in page_of(file, n=2)
    assert file.warnings == ["The field 'secret' is not readable, and is left out."]


def test_an_element_with_no_fields_has_no_form():
    assert inline("<c:formData/>") is None


def test_a_flowable_form_stores_its_outcome_and_refuses_the_prompt_of_a_dropdown():
    choices = {"options": [{"name": "Choose…"}, {"name": "Red"}], "hasEmptyValue": True}
    fields = [
        {"id": "colour", "type": "dropdown", "value": "Choose…", "required": True, **choices},
        {"id": "n", "type": "integer", "readOnly": True},
        {"type": "container", "fields": [[{"id": "day", "type": "date"}]]},
    ]
    file = read_json(json.dumps({"key": "k", "fields": fields, "outcomes": [{"name": "Accept"}]}))
    assert errors(file, {}) == {"colour": "required", "form_k_outcome": "required"}
    sent = {"colour": "Red", "day": date(2030, 1, 2), "form_k_outcome": "Accept"}
    assert results(file, sent | {"n": 1}) == sent


def write(path, text=TEXT, encoding="utf-8"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding)
    return path


def test_a_form_is_found_by_its_id_or_its_file(tmp_path):
    write(tmp_path / "forms/one.form")
    write(tmp_path / "copy/same.form", encoding="utf-16")
    write(tmp_path / "other/one.form", TEXT.replace('"a"', '"b"'))
    write(tmp_path / "broken.form", "{")
    folder = FormFolder(tmp_path)
    assert folder.find("a").id == "a"
    assert folder.find("camunda-forms:deployment:forms/one.form") is folder.find("a")
    assert folder.find("camunda-forms:app:static/other/one.form").id == "b"
    assert folder.find("broken").problems
    assert folder.find("embedded:app:one.html") is None
    with pytest.raises(DefinitionError, match="could be"):
        folder.find("camunda-forms:app:one.form")


def test_a_missing_path_and_a_shared_id_are_refused(tmp_path):
    with pytest.raises(DefinitionError, match=r"nowhere.* cannot be read"):
        FormFolder(tmp_path / "nowhere")
    files = [write(tmp_path / "1.form"), str(write(tmp_path / "2.json", TEXT.replace("é", "e")))]
    with pytest.raises(DefinitionError, match="Two different forms have the id 'a'"):
        FormFolder(files)
