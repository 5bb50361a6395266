from orchestra import Workflow
from orchestra.definition.registry import find
from orchestra.graph.difference import between
from orchestra.values.masking import MASK


def document(order="ab", **options):
    flow = Workflow("w", replace=True, **options)
    choice = flow.begin.then(flow.choice("size"))
    ends = {id: flow.end(id) for id in "ab"}
    for id in order:
        choice.when(f"{id} > 1").then(ends[id])
    return find(flow).graph.document.dump()


def test_a_choice_that_tries_its_flows_in_another_order():
    assert list(between(document("ab"), document("ba"))) == [
        ("[size]", 'tries: ["a", "b"]', 'tries: ["b", "a"]')
    ]


def test_a_secret_default_is_shown_as_changed_and_stays_masked():
    old, new = (document(variables={"password": word}) for word in ("old", "new"))
    assert list(between(old, new)) == [("w", *[f'variables: {{"password": "{MASK}"}}'] * 2)]
