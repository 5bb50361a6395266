"""Reads a <decisionTable> into a node that evaluates it."""

from collections.abc import Callable
from xml.etree.ElementTree import Element

from orchestra.core.expressions.feel import UnaryTests, nodes
from orchestra.core.expressions.feel.nodes import INPUT, Node
from orchestra.core.expressions.feel.types import ANY, ListOf, Type
from orchestra.core.expressions.feel.values import Value
from orchestra.core.values.mistakes import suggest
from orchestra.formats.dmn import java, juel_cells, tables
from orchestra.formats.dmn.cells import NULL, Cells
from orchestra.formats.dmn.declared import Expected, Typed
from orchestra.formats.dmn.itemtypes import unwrap
from orchestra.formats.dmn.model import InputData
from orchestra.formats.dmn.xml import Dialect, text_of, type_name_of


def read_table(element: Element, cells: Cells, key: str) -> Node:
    """Read a table, whose matches are recorded under `key`. A malformed table gives `NULL`."""
    table = _as_written(element)
    if problems := _problems(table):
        for problem in problems:
            cells.refuse(problem)
        return NULL
    rules = element.findall("rule")
    input_entries = [rule.findall("inputEntry") for rule in rules]
    output_entries = [rule.findall("outputEntry") for rule in rules]
    inputs = [
        _input(column, [entries[index] for entries in input_entries], index, cells)
        for index, column in enumerate(element.findall("input"))
    ]
    declared = _declared_names(inputs, cells)
    for input_column in inputs:
        for number, cell in enumerate(input_column.cells, 1):
            for test in cell.tests:
                _warn_of_bare_name(
                    test, declared, f"Rule {number}, input {input_column.label!r}", cells
                )
    outputs = [
        _output(column, [entries[index] for entries in output_entries], index, cells, declared)
        for index, column in enumerate(element.findall("output"))
    ]
    if table.hit_policy in ("PRIORITY", "OUTPUT ORDER") and not any(c.allowed for c in outputs):
        cells.warn(f"No output lists its values, so {table.hit_policy} goes by the rules' order.")
    return tables.DecisionTable(key, cells.part.name, table, cells.dialect, inputs, outputs)


def _as_written(element: Element) -> tables.Table:
    """Return a table's texts, unparsed."""
    return tables.Table(
        hit_policy=(element.get("hitPolicy") or "UNIQUE").replace("_", " "),
        aggregation=element.get("aggregation") or None,
        inputs=tuple(
            tables.Input(each.get("label", ""), text_of(each.find("inputExpression")))
            for each in element.findall("input")
        ),
        outputs=tuple(
            tables.Output(each.get("name", ""), each.get("label", ""))
            for each in element.findall("output")
        ),
        rules=tuple(
            tables.Rule(
                id=rule.get("id", ""),
                inputs=tuple(map(text_of, rule.findall("inputEntry"))),
                outputs=tuple(map(text_of, rule.findall("outputEntry"))),
                annotation=_annotation(rule),
            )
            for rule in element.findall("rule")
        ),
    )


def _annotation(rule: Element) -> str:
    notes = [rule.findtext("description", ""), *map(text_of, rule.findall("annotationEntry"))]
    return "; ".join(note.strip() for note in notes if note.strip())


def _problems(table: tables.Table) -> list[str]:
    """Return what is wrong with a table's hit policy, aggregation, outputs or numbers of cells."""
    problems = []
    if table.hit_policy not in tables.HIT_POLICIES:
        hint = suggest(table.hit_policy, tables.HIT_POLICIES)
        problems.append(f"There is no hit policy {table.hit_policy!r}. {hint}")
    if table.aggregation and table.aggregation not in tables.AGGREGATIONS:
        hint = suggest(table.aggregation, tables.AGGREGATIONS)
        problems.append(f"There is no aggregation {table.aggregation!r}. {hint}")
    elif table.aggregation and table.hit_policy != "COLLECT":
        problems.append(f"The aggregation {table.aggregation} needs the hit policy COLLECT.")
    names = {output.name for output in table.outputs if output.name}
    if not table.outputs:
        problems.append("The table has no output.")
    elif len(table.outputs) > max(len(names), 1):
        problems.append("The table has several outputs, so each needs a name of its own.")
    for number, rule in enumerate(table.rules, 1):
        if (len(rule.inputs), len(rule.outputs)) != (len(table.inputs), len(table.outputs)):
            problems.append(f"Rule {number} does not have one cell for each column.")
    return problems


def _input(column: Element, entries: list[Element], index: int, cells: Cells) -> tables.InputColumn:
    """Read an input column. `entries` holds the column's cell from each rule."""
    source = column.find("inputExpression")
    label = column.get("label") or text_of(source) or str(index + 1)
    tests = tuple(
        cells.tests(entry, f"Rule {number}, input {label!r}")
        for number, entry in enumerate(entries, 1)
    )
    alias = column.get("camunda:inputVariable")
    if not alias:
        alias = "cellInput" if cells.dialect is Dialect.CAMUNDA_7 else INPUT
    if not text_of(source) and any(cell.tests for cell in tests):
        cells.warn(f"The input {label!r} has no expression, so it is always null.")

    expression = cells.expression(source, f"The input {label!r}")
    type_name, what = type_name_of(source), f"the input {label!r}"
    # Camunda 7 converts an input to its declared type, and standard DMN checks it against that
    # type. In the other dialects the value is taken as it is.
    if cells.dialect is Dialect.CAMUNDA_7 and type_name in java.CONVERSIONS:
        conversion = _date_conversion(tests) if type_name == "date" else java.CONVERSIONS[type_name]
        expression = java.Converted(expression, type_name, conversion, what)
    elif cells.dialect is Dialect.STANDARD:
        expression = Expected(expression, cells.type_of(source), what)
    allowed = cells.listed_values(column.find("inputValues"), f"The values of {what}")
    type_ = cells.type_of(source)
    return tables.InputColumn(label, expression, type_, type_name, alias, allowed, tests)


def _declared_names(inputs: list[tables.InputColumn], cells: Cells) -> set[str]:
    """Give the names that the file declares, and that a cell may therefore mean to read."""
    names = {INPUT, *cells.names}
    for column in inputs:
        names |= {column.alias, *column.expression.mentions}
    drawn = [part for part in cells.part.model.parts if isinstance(part, InputData)]
    for part in (*cells.part.requires, *drawn):
        names |= {part.id, part.name, part.variable}
    return names


def _warn_of_bare_name(node: Node, declared: set[str], where: str, cells: Cells) -> None:
    """Warn of a cell that is only an undeclared name, since its quotes were probably forgotten."""
    if type(node) is juel_cells.Expression:
        # The outline is the JUEL cell in FEEL's nodes. `type` leaves out the subclass `Condition`.
        [node] = node.outline
    if isinstance(node, nodes.Name) and node.name not in declared:
        cells.warn(
            f"{where} reads a variable named {node.name!r}, which is no input or required"
            f' decision. If the text is meant, put it in quotes: "{node.name}".'
        )


def _date_conversion(tests: tuple[UnaryTests, ...]) -> Callable[[Value], Value]:
    """Return the function that converts a `date` input to the form of its cells' literals.

    That is a day, a local time, or a time with a zone. Camunda 7 has one type for days and
    instants, but FEEL compares only like with like.
    """
    texts = [
        node.text if isinstance(node, nodes.TemporalLiteral) else node.value
        for cell in tests
        for test in cell.tests
        for node in test.walk()
        if isinstance(node, nodes.TemporalLiteral | nodes.Literal)
    ]
    dates = [text for text in texts if isinstance(text, str) and text[:4].isdigit()]
    clocks = [date.partition("T")[2] for date in dates if "T" in date]
    if any(set(clock) & set("Z+-@") for clock in clocks):
        return java.to_instant
    return java.to_local_day if dates and not clocks else java.to_local_time


def _output(
    column: Element, entries: list[Element], index: int, cells: Cells, declared: set[str]
) -> tables.OutputColumn:
    """Read an output column. `entries` holds the column's cell from each rule."""
    name, type_name = column.get("name", ""), type_name_of(column)
    label = name or column.get("label") or str(index + 1)
    what = f"the output {label!r}"
    cells = cells.defining(name)

    def read(entry: Element | None, where: str) -> Node:
        node = cells.expression(entry, where)
        _warn_of_bare_name(node, declared, where, cells)
        if cells.dialect is Dialect.STANDARD:
            return Typed(node, _cell_type(cells.type_of(column)), what)
        return java.converted(node, type_name, what) if cells.dialect.is_java else node

    default = column.find("defaultOutputEntry")
    return tables.OutputColumn(
        name=name,
        type_name=type_name,
        allowed=cells.listed_values(column.find("outputValues"), f"The values of {what}"),
        default=read(default, f"The default of {what}") if text_of(default) else None,
        cells=tuple(
            read(entry, f"Rule {number}, output {label!r}")
            for number, entry in enumerate(entries, 1)
        ),
    )


def _cell_type(declared: Type) -> Type:
    """Return the type of one output cell, given the type that its column declares.

    Some tools give a column the type of the whole result, which may be a list of its cells.
    """
    return ANY if isinstance(unwrap(declared)[0], ListOf) else declared
