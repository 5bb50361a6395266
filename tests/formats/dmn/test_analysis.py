from datetime import date
from decimal import Decimal
from itertools import combinations, product

import pytest
from hypothesis import given
from hypothesis import strategies as st

from orchestra.core.expressions import feel
from orchestra.formats import dmn
from orchestra.formats.dmn import analysis
from tests.formats.dmn.files import CAMUNDA_7, FLOWABLE, STANDARD, decision, load, table, text
from tests.generating import examples


def analyse(logic, dialect=STANDARD):
    return analysis.analyse(dmn.find(load(decision("d", logic), dialect=dialect), "d"))


def test_an_overlap_and_a_gap_come_with_an_input():
    found = analyse(table("x", "y", "<= 10 | 1", "[10..20) | 2", "> 20 | 3"))
    assert found.overlaps == [analysis.Overlap((1, 2), {"x": 10}, breaks_hit_policy=True)]
    assert found.gaps == [{"x": 20}]


def test_nothing_lies_between_two_whole_numbers_or_two_days():
    assert analyse(table("x:integer", "y", "<= 1 | 1", ">= 2 | 2"), CAMUNDA_7).gaps == []
    assert analyse(table("x:double", "y", "<= 1 | 1", ">= 2 | 2")).gaps == [{"x": Decimal("1.5")}]
    days = table("x", "y", '<= date("2030-01-01") | 1', '>= date("2030-01-03") | 2')
    assert feel.to_python(analyse(days).gaps) == [{"x": date(2030, 1, 2)}]


def test_listed_values_and_defaults_close_gaps():
    logic = table("x", "y", '"a" | 1')
    listed = logic.replace("</input>", text("inputValues", '"a", "b"') + "</input>")
    assert analyse(logic).gaps == [{"x": "other"}]
    assert analyse(listed).gaps == [{"x": "b"}]
    assert analyse(table("x", "y", "1 | 1", in_output=text("defaultOutputEntry", "0"))).gaps == []


def test_two_columns_on_one_input_are_judged_together():
    found = analyse(table("x x", "y", ">= 0 | < 5 | 1", ">= 5 | - | 2", "- | < 0 | 3"))
    assert found == analysis.Analysis()


@pytest.mark.parametrize(
    ("policy", "output", "breaks"),
    [("ANY", "1.0", False), ("ANY", "2", True), ("FIRST", "2", False)],
)
def test_whether_an_overlap_breaks_the_hit_policy(policy, output, breaks):
    [overlap] = analyse(table("x", "y", "> 0 | 1", f"> 1 | {output}", policy=policy)).overlaps
    assert overlap.breaks_hit_policy is breaks


def test_flowables_comparisons_are_checked():
    assert analyse(table("x", "y", "< 5 | 1", "> 5 | 2"), FLOWABLE).gaps == [{"x": 5}]


@pytest.mark.parametrize("cell", ["> limit", '"a"', "odd(?)"])
def test_a_table_that_cannot_be_judged_says_so(cell):
    found = analyse(table("x", "y", "1 | 1", f"{cell} | 2"))
    assert "a cell of the input 'x' reads a variable" in found.incomplete


def test_the_work_and_the_findings_are_bounded(monkeypatch):
    found = analyse(table("x", "y", *["- | 1"] * 30))
    assert len(found.overlaps) == analysis.MAX_FINDINGS
    assert "Only the first" in found.incomplete
    monkeypatch.setattr(analysis, "MAX_COMPARISONS", 100)
    assert "too large" in analyse(table("x", "y", *(f"{n} | 1" for n in range(30)))).incomplete


def cells(tests):
    listed = st.lists(tests, min_size=1, max_size=2).map(", ".join)
    return st.just("-") | listed | listed.map("not({})".format)


numbers = st.integers(0, 3)
number_tests = st.one_of(
    st.builds("{}{}".format, st.sampled_from(["", "<", "<=", ">", ">=", "!="]), numbers),
    st.builds(
        "{}{}..{}{}".format, st.sampled_from("[(]"), numbers, numbers, st.sampled_from("])[")
    ),
)
rules = st.builds(
    "{} | {} | {} | 1".format,
    cells(number_tests),
    cells(st.sampled_from(['"a"', '"b"'])),
    cells(st.sampled_from(["true", "false"])),
)
EVERY_INPUT = [
    {"n": halves / 2, "s": word, "b": flag}
    for halves, word, flag in product(range(-1, 8), "abc", [False, True])
]


@examples(60)
@given(st.lists(rules, min_size=1, max_size=4))
def test_the_checker_agrees_with_evaluation(rules):
    found = analyse(table("n s b", "y", *rules))
    collecting = load(decision("d", table("n s b", "y", *rules, policy="COLLECT")))

    def matching(variables):
        return dmn.trace(collecting, "d", variables).matches["d"]

    matched = [matching(variables) for variables in EVERY_INPUT]
    pairs = {pair for numbers in matched for pair in combinations(numbers, 2)}
    assert {overlap.rules for overlap in found.overlaps} == pairs
    assert bool(found.gaps) == ([] in matched)
    for overlap in found.overlaps:
        assert set(overlap.rules) <= set(matching(overlap.example))
    for gap in found.gaps:
        assert matching(gap) == []
