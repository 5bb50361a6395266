"""Whatever a file says and whatever is sent, the result is a problem, an error or variables."""

import json
from xml.etree.ElementTree import Element, SubElement

from hypothesis import given
from hypothesis import strategies as st

from orchestra.core.values import clean_variables
from orchestra.formats.forms.files import read_inline, read_json
from tests.formats.forms.making import posted
from tests.generating import examples

fuzzing = examples(300)

keys = st.sampled_from(["a", "b", "c", "d.a", "d.b", "e", "f", "outcome", "_shown"])
WORDS = """=a =not(b) =this =parent.a =[a,b] =a>1 =i =1/0 =[1..2] =now() =( {{a}} ${a} ${a.b} ${
    {{#loop(a)}}{{this}}{{/loop}} {{/if}} <![x <a **a** [a](b) ( ^a+$ 0 1 0,1 -1 0.5 1e400 true on
    2030-01-02 9999-12-31T23:59 0001-01-01 10:00+23:59 date time datetime utc_normalized email
    dd/MM/yyyy yy'T'HH add:a remove:a.0"""
texts = (
    st.sampled_from(WORDS.split())
    | keys
    | st.text(st.characters(min_codepoint=1, codec="utf-8"), max_size=8)
)
scalars = texts | st.none() | st.booleans() | st.integers(-2, 3) | st.floats(-1e9, 1e9)
members = keys | st.sampled_from(["label", "value", "name", "key"])
values = st.recursive(
    scalars,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(members, inner, max_size=3),
    max_leaves=5,
)
answers = st.dictionaries(keys | st.just("a.0.b"), values, max_size=6)


def one_of(names):
    return st.sampled_from(names.split())


def some(names, of=values):
    return st.dictionaries(one_of(names), of, max_size=4)


def merged(*parts):
    return st.tuples(*parts).map(lambda found: {k: v for part in found for k, v in part.items()})


def camunda_components(inner):
    kinds = """text html textfield textarea number checkbox checklist taglist radio select datetime
        group dynamiclist filepicker expression table image spacer button iframe documentPreview"""
    others = """label text content description defaultValue values valuesKey valuesExpression
        readonly disabled decimalDigits increment serializeToString subtype expression dataSource
        columns columnsExpression source url multiple accept allowAddRemove defaultRepetitions"""
    usual = {
        "type": one_of(kinds) | one_of("group dynamiclist"),
        "key": keys,
        "path": keys,
        "components": inner,
        "conditional": some("hide", texts),
        "validate": some("required min max minLength maxLength pattern validationType", scalars),
    }
    return st.lists(merged(st.fixed_dictionaries(usual), some(others)), min_size=1, max_size=3)


def check(file, variables, data):
    assert all(isinstance(sentence, str) for sentence in file.problems + file.warnings)
    page = str(file.form_class(variables=variables, initial=data))
    for sent in (data, posted(page)):
        form = file.form_class(sent, variables=variables)
        assert "<script" not in str(form)
        clean_variables(form.draft())
        if form.is_valid():
            assert not file.problems
            clean_variables(form.results(form.cleaned_data))


@fuzzing
@given(st.recursive(st.just([]), camunda_components, max_leaves=5), answers, answers)
def test_camunda_forms(components, variables, data):
    check(read_json(json.dumps({"components": components})), variables, data)


flowable_fields = merged(
    st.fixed_dictionaries(
        {
            "id": keys,
            "type": one_of("text integer boolean date dropdown upload expression container"),
            "params": some("minLength regexPattern multiple"),
        }
    ),
    some("name value required readOnly options optionsExpression hasEmptyValue expression fields"),
)


@fuzzing
@given(st.lists(flowable_fields, max_size=3), some("key outcomes"), answers, answers)
def test_flowable_forms(fields, more, variables, data):
    check(read_json(json.dumps({"fields": fields, **more})), variables, data)


inline_fields = st.tuples(
    one_of("camunda:formField camunda:formProperty"),
    merged(
        st.fixed_dictionaries({"id": keys, "type": one_of("string long date enum boolean own")}),
        some("label name defaultValue default datePattern variable expression writable", texts),
    ),
    some("required readonly min max minlength maxlength validator", texts),
)


@fuzzing
@given(st.lists(inline_fields, min_size=1, max_size=3), answers, answers)
def test_inline_forms(fields, variables, data):
    task = Element("userTask")
    holder = SubElement(task, "extensionElements")
    for tag, attributes, constraints in fields:
        validation = SubElement(SubElement(holder, tag, attributes), "camunda:validation")
        for name, config in constraints.items():
            SubElement(validation, "camunda:constraint", name=name, config=config)
    check(read_inline(task), variables, data)


@fuzzing
@given(st.binary(max_size=40) | st.text(max_size=40) | values.map(json.dumps))
def test_what_is_no_form_is_a_problem(source):
    assert len(read_json(source).problems) == 1
