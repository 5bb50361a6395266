"""`ORCHESTRA_EXAMPLES=20` runs twenty times as many, unseeded."""

import pytest
from hypothesis import Phase, settings
from hypothesis.stateful import run_state_machine_as_test

from tests.database import connection
from tests.generating import examples
from tests.model.operations import Operations


@pytest.mark.timeout(0)
@pytest.mark.django_db(transaction=True)
def test_no_order_of_operations_loses_a_refund_a_message_or_an_instance():
    # Shrinking a story takes minutes on a real database, and each is printed whole in any case.
    # An example takes three times as long on a server, and CI runs the first half on all three.
    count = 100 if connection.vendor == "sqlite" else 50
    options = settings(
        examples(count), stateful_step_count=30, phases=[Phase.generate], report_multiple_bugs=False
    )
    run_state_machine_as_test(Operations, settings=options)
