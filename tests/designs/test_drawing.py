"""The layout of a draft's diagram is kept for as long as nothing in it moves."""

import pytest

from orchestra.core.diagram import Marks
from orchestra.designs import drawing
from tests.designs.helpers import MANAGERS, Sketch, question, when

pytestmark = pytest.mark.django_db


@pytest.mark.parametrize(
    ("edit", "moves"),
    [
        (lambda sketch: sketch.change("task", label="A much longer name than before"), False),
        (lambda sketch: sketch.change("task", people=MANAGERS), True),
        (lambda sketch: sketch.change("choice", label="A much longer name than before"), True),
        (lambda sketch: sketch.test("choice", when("days", "number", "above", "5")), True),
        (lambda sketch: sketch.send("choice", "otherwise", "end_1"), True),
        (lambda sketch: sketch.add("timer"), True),
    ],
    ids=["a box's name", "people", "a choice's name", "a condition", "a path", "a step"],
)
def test_a_diagram_is_laid_out_again_only_if_an_edit_moves_something(edit, moves):
    sketch = Sketch().ask(question("days", "number")).add("choice").add("task")
    layouts = drawing._layout.cache
    layouts.clear()
    drawing.Drawing(sketch.setting).draw(Marks())
    drawn = drawing.Drawing(edit(sketch).setting).draw(Marks())
    assert len(layouts) == 1 + moves
    layouts.clear()
    assert drawn == drawing.Drawing(sketch.setting).draw(Marks())
