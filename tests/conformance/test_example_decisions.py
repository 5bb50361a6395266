"""The decision tables in the examples of Camunda 7, Operaton and Flowable."""

import pytest

from orchestra.formats import dmn
from orchestra.formats.dmn.analysis import analyse
from tests.conformance import corpus

EXAMPLES = corpus.ROOT / "examples"
FILES = corpus.cases(lambda: sorted(EXAMPLES.rglob("*.dmn")))
RESULTS = [
    (
        "dinnerDecisions",
        "beverages",
        {"season": "Spring", "guestCount": 10, "guestsWithChildren": True},
        ["Guiness", "Apple Juice", "Water"],
    ),
    ("credit-decision", "credit-decision", {"creditScore": 650, "requestedAmount": 6e4}, "review"),
    (
        "claim-settlement",
        "claim-settlement",
        {"fraudSuspected": False, "claimType": "fire", "appraisedAmount": 2000.0},
        {"settlementDecision": "approve", "approvedAmount": 1600},
    ),
    (
        "risk_rating_spec_example",
        "RiskRatingDecisionTable",
        {"age": 30, "riskcategory": "HIGH"},
        {"routing": "REFER", "reviewlevel": "LEVEL 1", "reason": "High risk application"},
    ),
    ("intro", "intro", {"name": "Flowable"}, "is cool"),
]


@pytest.mark.parametrize("path", FILES, ids=lambda path: path and path.name)
def test_a_file_is_read_and_checked_whole(path):
    corpus.require(path)
    for decision in dmn.every(dmn.Decisions.from_dmn(path)):
        assert decision.problems == []
        assert decision.warnings == []
        assert analyse(decision).incomplete == ""


@pytest.mark.parametrize("case", corpus.cases(lambda: RESULTS), ids=lambda case: case and case[0])
def test_a_table_gives_what_its_rules_say(case):
    corpus.require(case)
    stem, name, variables, expected = case
    [path] = EXAMPLES.rglob(f"{stem}.dmn")
    assert dmn.Decisions.from_dmn(path).evaluate(name, variables) == expected
