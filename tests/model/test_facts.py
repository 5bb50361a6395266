import pytest
from hypothesis import Phase, settings
from hypothesis.stateful import run_state_machine_as_test

from tests.generating import examples
from tests.model.facts import Approvals


@pytest.mark.timeout(0)
@pytest.mark.django_db
def test_no_order_of_edits_and_answers_pays_what_was_not_approved():
    options = settings(
        examples(25), stateful_step_count=15, phases=[Phase.generate], report_multiple_bugs=False
    )
    run_state_machine_as_test(Approvals, settings=options)
    assert Approvals.payments_judged
