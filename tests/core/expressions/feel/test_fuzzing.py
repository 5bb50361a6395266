"""Whatever an expression and its variables are, only the documented errors come out."""

from contextlib import suppress
from datetime import UTC

from hypothesis import given
from hypothesis import strategies as st

from orchestra.core.expressions import feel
from orchestra.core.expressions.feel.functions import BUILT_IN
from orchestra.core.values.mistakes import Mistake
from tests.core.expressions.feel.unary_tests import passes
from tests.generating import examples

ATOMS = [
    *("x", "y", "?", "null", "true", "0", "1", "-1", "2.5", "1e40", "1e6000", "1e-6000"),
    *('""', '"a"', '"$1"', '"(a*)*"', '"2030-01-31"', '"Europe/Paris"', '"[1..2]"'),
    *('@"0001-01-01"', '@"-999999999-01-01"', '@"9999-12-31T23:59:59@Pacific/Apia"'),
    *('@"2030-01-01T00:00:00"', '@"10:00:00Z"', '@"10:00:00@Asia/Dhaka"', '@"P1M"', '@"-PT1H"'),
    *("[]", "[1, 2]", '["a"]', "[null]", "{}", "{a: 1}", "[1..2]", "(< 1)", "(function(a, b) a)"),
]
FORMS = [
    *(f"({{}} {sign} {{}})" for sign in ("+", "-", "*", "/", "**", "=", "<", "and", "or", "in")),
    *("[{}, {}]", "[{}..{})", "{}[{}]", "{{a: {}, b: {}}}", "{}({})", "(-{} = {}.year)"),
    *("(for i in {} return {})", "(for i in {} .. {} return i)", "(some i in {} satisfies {})"),
    *("(if {} then {} else 0)", "[{} instance of list<date>, ({}).time offset]"),
]
WORDS = '( ) [ ] { } , : . .. < > - -> @ " ` /* a if then else for in return some instance of '
WORDS += "function list context and not between"

atoms = st.sampled_from(ATOMS)


def calls(arguments):
    listed = st.lists(arguments, max_size=4).map(", ".join)
    return st.builds("{}({})".format, st.sampled_from(sorted(BUILT_IN)), listed)


expressions = st.recursive(
    atoms,
    lambda inner: calls(inner) | st.builds(str.format, st.sampled_from(FORMS), inner, inner),
    max_leaves=6,
)
scalars = st.one_of(
    *(st.none(), st.booleans(), st.integers(), st.floats(), st.decimals(), st.text(max_size=5)),
    *(st.dates(), st.times(), st.timedeltas(), st.uuids(), st.builds(object)),
    st.datetimes(timezones=st.sampled_from([None, UTC])),
)
values = scalars | st.lists(scalars, max_size=3) | st.dictionaries(st.just("a"), scalars)
variables = st.fixed_dictionaries({"x": values, "y": values})


def use(text, variables):
    with suppress(Mistake, feel.Stopped):
        assert passes(variables.get("x"), text, variables) in (True, False)
    with suppress(Mistake, feel.Stopped):
        value = feel.parse(text).evaluate(variables)
        assert (feel.to_text(value) is None) == (value is None)
        feel.to_python(value)
        feel.to_variable(value)


@examples(500)
@given(expressions, variables)
def test_any_expression(text, variables):
    use(text, variables)


@examples(300)
@given(st.text(max_size=20) | st.lists(st.sampled_from(WORDS.split()) | atoms).map(" ".join))
def test_any_text(text):
    use(text, {})


@examples(300)
@given(st.text(r"ab1,()[]{}^$.*+?|-\<>=!:&pP ", max_size=10), st.text("imsxq", max_size=2))
def test_any_regular_expression(pattern, flags):
    use('replace("ab ab", x, "$1", y)', {"x": pattern, "y": flags})
