from orchestra import Workflow
from orchestra.core.values.masking import MASK
from orchestra.definition.catalogue import catalogue
from orchestra.reading.narration import changes


def version(order="ab", **options):
    flow = Workflow("w", replace=True, **options)
    choice = flow.begin.then(flow.choice("size"))
    ends = {id: flow.end(id) for id in "ab"}
    for id in order:
        choice.when(f"{id} > 1").then(ends[id])
    return changes.in_the_code(catalogue.find(flow))


def test_a_choice_that_tries_its_flows_in_another_order():
    found = changes.between(version("ab"), version("ba"))
    assert found == [("[size]", "Size", "tries: a, b", "tries: b, a", "")]


def test_a_secret_default_is_shown_as_changed_and_stays_masked():
    old, new = (version(variables={"password": word}) for word in ("old", "new"))
    masked = f"variables: password: {MASK}"
    assert changes.between(old, new) == [("w", "The workflow", masked, masked, "")]
