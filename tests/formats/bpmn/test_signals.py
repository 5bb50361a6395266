"""A signal is a broadcast, so it reaches whatever waits for a message of its name."""

import pytest

from tests.formats.bpmn.drawing import said
from tests.formats.bpmn.test_running import file


@pytest.mark.parametrize(("signal", "is_reported"), [("paid", True), ("closed", False)])
def test_a_signal_with_the_name_of_a_message_is_reported(signal, is_reported):
    body = (
        '<intermediateThrowEvent id="tell"><signalEventDefinition signalRef="s"/>'
        '</intermediateThrowEvent><receiveTask id="wait" messageRef="m"/>'
    )
    declared = f'<signal id="s" name="{signal}"/><message id="m" name="paid"/>'
    warning = said(file(body, "tell wait", declared), "warnings").get("tell", "")
    assert ("which is also the name of a message" in warning) == is_reported
