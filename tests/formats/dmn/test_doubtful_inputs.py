"""A step does not decide on an input that is missing or of the wrong type."""

import pytest

from orchestra import Workflow, engine
from tests.formats.dmn.files import (
    CAMUNDA_7,
    CAMUNDA_8,
    FLOWABLE,
    STANDARD,
    decision,
    literal,
    load,
    table,
)
from tests.helpers import fresh, incident

pytestmark = pytest.mark.django_db
RULES = ('> 1000 | "director"', '- | "nobody"')


def rules(*some, inputs="amount"):
    return table(inputs, "who", *some, policy="FIRST")


def decided(logic, variables, dialect=STANDARD):
    flow = Workflow("w")
    flow.begin.then(flow.decide("who", load(decision("d", logic), dialect=dialect), "d"))
    return engine.start(flow, variables=variables)


@pytest.mark.parametrize(
    ("logic", "variables", "cause"),
    [
        (rules(*RULES, inputs="amount:number"), {"amount": "50000"}, "does not fit its type"),
        (rules(*RULES), {"amount": "50000"}, "could not test its input 'amount'"),
        (rules('50000 | "director"', RULES[1]), {"amount": "50000"}, "which is a string"),
        (rules(*RULES), {"amuont": 50000}, "no variable 'amount'"),
        (rules('"EU" | "director"', RULES[1]), {}, "no variable 'amount'"),
        (rules(*RULES, inputs="order.amount"), {"order": {"total": 1}}, "has no 'amount'"),
        (rules('> limit | "director"', '> 0 | "clerk"'), {"amount": 5}, "no variable 'limit'"),
        (rules('not(limit) | "nobody"'), {"amount": 5}, "no variable 'limit'"),
        (rules(RULES[0]), {"amount": None}, "which is null"),
        (literal('if amount > 1000 then "director" else "nobody"'), {"amount": "5"}, "compared"),
    ],
)
def test_a_doubtful_input_is_an_incident(logic, variables, cause):
    instance = decided(logic, variables)
    assert cause in incident(instance).message
    assert "who" not in instance.variables


def test_a_retry_with_the_input_corrected_decides():
    instance = decided(rules(*RULES), {"amount": "50000"})
    engine.retry(incident(instance), variables={"amount": 50000})
    assert fresh(instance).variables["who"] == "director"


@pytest.mark.parametrize(
    ("logic", "variables", "expected"),
    [
        (rules(RULES[0]), {"amount": 5}, None),
        (rules(*RULES), {"amount": None}, "nobody"),
        (rules(RULES[0], '"n/a" | "clerk"'), {"amount": "n/a"}, "clerk"),
        (literal("get or else(amount, 0)"), {}, 0),
        (literal("count(lines[price > 5])"), {"lines": []}, 0),
    ],
)
def test_an_input_that_the_decision_provides_for_is_none(logic, variables, expected):
    assert decided(logic, variables).variables["who"] == expected


@pytest.mark.parametrize("dialect", [CAMUNDA_7, CAMUNDA_8])
@pytest.mark.parametrize("variables", [{}, {"amount": "50000"}])
def test_a_file_for_camunda_goes_on_with_null(dialect, variables):
    assert decided(rules(*RULES), variables, dialect).variables["who"] == "nobody"


def test_a_file_for_flowable_does_not():
    assert "no variable 'amount'" in incident(decided(rules(*RULES), {}, FLOWABLE)).message
