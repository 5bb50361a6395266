"""No expression or template can use up a process's memory."""

import tracemalloc
from contextlib import contextmanager
from datetime import UTC, datetime

import pytest

from orchestra import engine
from orchestra.core.expressions import EvaluationError, Reading, parse
from orchestra.core.values.mistakes import Mistake
from orchestra.exceptions import DecisionError
from tests.formats.dmn.files import FLOWABLE, decision, load, table
from tests.formats.forms.making import camunda, inline, page_of
from tests.helpers import incident

TEXT = "x" * 1_000_000
VARIABLES = {"s": TEXT, "texts": [TEXT], "n": 10**999}


@contextmanager
def in_little_memory():
    tracemalloc.start()
    try:
        yield
        assert tracemalloc.get_traced_memory()[1] < 100 * 2**20
    finally:
        tracemalloc.stop()


def many(part, count=120):
    return ",".join([part] * count)


def evaluate(text, variables=VARIABLES):
    return Reading(variables, datetime.now(UTC)).evaluate(parse(text))


@pytest.mark.parametrize(
    "text",
    [
        *(
            language + text
            for language in ("", "juel: ")
            for text in (
                f"max({many('s+s')})",
                f"[{many('s')}]",
                "+".join(["texts"] * 90),
                "*".join(["n"] * 90),
                " or ".join(["'y' in s"] * 90),
            )
        ),
        f"juel: concat({many('s')})",
        "juel: {" + ",".join(f"{key}: s" for key in range(120)) + "}",
    ],
    ids=lambda text: text[:16],
)
def test_an_expression_that_grows_a_value_stops_at_a_limit(text):
    with in_little_memory(), pytest.raises(EvaluationError, match="limit"):
        evaluate(text)


def test_the_largest_variables_can_still_be_worked_with():
    assert evaluate("len(s + s) > 0 and s == s", {"s": TEXT * 4})


def test_a_number_too_long_to_read_is_a_mistake():
    with pytest.raises(Mistake, match="too long"):
        parse("juel: " + "1" * 5_000)


@pytest.mark.django_db
def test_many_large_values_in_one_node_stop_at_the_limit_of_the_variables(flow):
    flow.begin.then(flow.assign("a", {f"copy{number}": "s + s" for number in range(120)}))
    with in_little_memory():
        instance = engine.start(flow, variables={"s": TEXT})
    assert "4 MiB" in incident(instance).message


@pytest.mark.parametrize("part", ["1,", '"a"'])
def test_a_decisions_juel_counts_the_pieces_of_a_text(part):
    logic = table("x", "y", "${collection:anyOf(x, 1)} | 1")
    decisions = load(decision("d", logic), dialect=FLOWABLE)
    with in_little_memory(), pytest.raises(DecisionError, match="limit"):
        decisions.evaluate("d", {"x": part * 1_000_000})


@pytest.mark.parametrize("kind", ["text", "html"])
def test_a_templates_loop_is_cut_short(kind):
    loop = "{{#loop rows}}{{s}}{{/loop}}"
    with in_little_memory():
        page = page_of(
            camunda({"type": kind, "text": loop, "content": loop}), s=TEXT, rows=[1] * 120
        )
    assert len(page) < 60_000


@pytest.mark.parametrize(
    "file",
    [
        camunda(
            *(
                {"type": "expression", "key": f"k{number}", "expression": "=upper case(s)"}
                for number in range(120)
            )
        ),
        camunda({"type": "table", "dataSource": "=[{a: s}]", "columns": [{"key": "a"}] * 120}),
        inline(
            '<c:formData><c:formField id="a" type="string"'
            f' defaultValue="${{max({many("s+s")})}}"/></c:formData>'
        ),
    ],
    ids=["expressions", "table", "juel"],
)
def test_a_form_whose_values_are_too_large_says_so(file):
    with in_little_memory():
        assert "MiB" in page_of(file, s=TEXT)
