import pytest
from hypothesis import Phase, settings
from hypothesis.stateful import run_state_machine_as_test

from tests.generating import examples
from tests.model.links import Links


@pytest.mark.timeout(0)
@pytest.mark.django_db
def test_no_order_of_edits_and_clicks_counts_a_spent_link_or_an_invalid_form():
    options = settings(
        examples(30), stateful_step_count=15, phases=[Phase.generate], report_multiple_bugs=False
    )
    run_state_machine_as_test(Links, settings=options)
    assert Links.answers_judged
