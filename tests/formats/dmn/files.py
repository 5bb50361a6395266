"""Small DMN files for tests."""

from xml.sax.saxutils import escape

from orchestra.formats import dmn

STANDARD = 'namespace="urn:example"'
CAMUNDA_7 = 'namespace="http://camunda.org/schema/1.0/dmn"'
CAMUNDA_8 = f'{CAMUNDA_7} modeler:executionPlatform="Camunda Cloud"'
FLOWABLE = 'namespace="http://www.flowable.org/dmn"'
DMN_1_3 = "https://www.omg.org/spec/DMN/20191111/MODEL/"


def file(*parts, dialect=STANDARD, version=DMN_1_3):
    return f"""<definitions xmlns="{version}" {dialect}
        xmlns:camunda="http://camunda.org/schema/1.0/dmn" xmlns:acme="urn:acme"
        xmlns:modeler="http://camunda.org/schema/modeler/1.0">{"".join(parts)}</definitions>
    """.encode()


def load(*parts, **options):
    return dmn.Decisions.from_dmn(file(*parts, **options))


def decision(id, logic, *, requires=(), extra=""):
    requirements = "".join(
        f'<informationRequirement><requiredDecision href="{href}"/></informationRequirement>'
        for href in requires
    )
    return f'<decision id="{id}" name="{id.title()}" {extra}>{requirements}{logic}</decision>'


def text(tag, content, extra=""):
    return f"<{tag} {extra}><text>{escape(content)}</text></{tag}>"


def literal(content, extra=""):
    return text("literalExpression", content, extra)


def table(inputs, outputs, *rules, policy="UNIQUE", extra="", input_extra="", in_output=""):
    """A column is `name` or `name:type`. A rule is its cells, with a bar between them."""
    inputs, outputs = ([c.partition(":")[::2] for c in side.split()] for side in (inputs, outputs))
    columns = [
        f"<input {input_extra}>" + text("inputExpression", name, f'typeRef="{type_}"') + "</input>"
        for name, type_ in inputs
    ]
    columns += [f'<output name="{n}" typeRef="{t}">{in_output}</output>' for n, t in outputs]
    tags = ["inputEntry"] * len(inputs) + ["outputEntry"] * len(outputs)
    rows = [
        f'<rule id="rule{number}">{"".join(map(text, tags, rule.split(" | ")))}</rule>'
        for number, rule in enumerate(rules, 1)
    ]
    return f'<decisionTable hitPolicy="{policy}" {extra}>{"".join(columns + rows)}</decisionTable>'
