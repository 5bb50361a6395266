"""What is wrong with a draft, in an author's words. Only an error blocks publishing."""

from collections.abc import Callable, Iterable, Iterator
from functools import cached_property, partial
from typing import NamedTuple

from django.utils.translation import gettext as _

from orchestra.core.expressions import PLACEHOLDER
from orchestra.core.expressions.parser import MAX_LENGTH
from orchestra.core.graph.graph import closure
from orchestra.core.values.masking import is_secret
from orchestra.core.values.mistakes import Mistake
from orchestra.definition import schedules
from orchestra.definition.catalogue import catalogue
from orchestra.definition.options import Schedule
from orchestra.definition.toolbox import BUILT_IN
from orchestra.designs import blueprint as parts
from orchestra.designs import (
    conditions,
    form_checks,
    forms,
    keys,
    loops,
    people,
    steps,
    tables,
    values,
)
from orchestra.designs.assembly import Assembly, origin_of
from orchestra.designs.blueprint import START, Condition, Node, People
from orchestra.designs.fields import private_answers, private_variables, results_of
from orchestra.designs.setting import Setting
from orchestra.designs.shared_checks import Warn, message_problems
from orchestra.designs.tables import flaws
from orchestra.designs.tables.cells import Cells
from orchestra.designs.uploads.problems import FileCheck
from orchestra.designs.values import Field
from orchestra.words import quoted

MAX_FLAWS = 5  # Of a table's errors, and of its warnings. Its own page lists them all.


class Problem(NamedTuple):
    node: str
    text: str
    is_error: bool = True


class OfAField(str):
    """The text of an error that a change to another node's form can cause."""


def of(setting: Setting) -> list[Problem]:
    """List a draft's problems, in the order of its nodes."""
    check = _Check(setting)
    return list(
        dict.fromkeys(check.of_an_upload() if setting.blueprint.upload else check.problems())
    )


def with_fields(setting: Setting) -> list[Problem]:
    """List the errors of nodes that use a field which has been removed or changed."""
    return list(dict.fromkeys(_Check(setting).with_fields()))


def schedule_problems(cron: str, zone: str, setting: Setting) -> Iterator[str]:
    if len(cron.split()) != 5 or any(schedules.check(Schedule(cron, zone=zone))):
        yield _("The schedule cannot be read. Give five parts, as in “0 9 * * 1”, and a time zone.")
    if setting.directory.serves_all_tenants:
        yield _("A shared design cannot have a schedule. Give one to each tenant’s copy.")
    if setting.toolbox._facts.subject:
        yield _("A schedule cannot start this, since each request is about something.")


class _Check:
    """Each method for a kind of node yields the texts of that node's problems."""

    def __init__(self, setting: Setting) -> None:
        self._setting = setting
        self._shape = setting.shape
        self._fields = setting.fields
        self._toolbox = setting.toolbox

    def problems(self) -> Iterator[Problem]:
        found = [
            Problem(node.id, str(text), is_error=not isinstance(text, Warn))
            for node in self._shape.in_order
            for text in self._of_node(node)
        ]
        yield from found
        if not any(problem.is_error for problem in found):
            yield from self._of_the_graph()

    def of_an_upload(self) -> list[Problem]:
        """List the errors of an uploaded draft, and then its warnings."""
        file = FileCheck(self._setting)
        nodes = self._shape.in_order
        texts = [(node.id, text) for node in nodes for text in self._beside_a_file(node, file)]
        found = [
            Problem(id, str(t), not isinstance(t, Warn)) for id, t in (*texts, *file.problems())
        ]
        return sorted(found, key=lambda one: (not one.is_error, self._shape.position[one.node]))

    def _beside_a_file(self, node: Node, file: FileCheck) -> Iterator[str]:
        """Check what an author can set on the node of a file."""
        yield from self._groups(file.groups_at(node))
        if file.has_another_form(node):
            yield from self._form(node)
        if isinstance(node, parts.Start) and node.cron:
            yield from schedule_problems(node.cron, node.zone, self._setting)
        elif isinstance(node, parts.Task):
            yield from self._people(node, node.people)
            yield from self._people(node, node.excluded, are_needed=False)
        elif isinstance(node, parts.Step) and node.tool:
            yield from self._step(node)
        elif isinstance(node, parts.Notice):
            yield from self._notice(node)
        elif isinstance(node, parts.Call):
            yield from self._call(node)

    def with_fields(self) -> Iterator[Problem]:
        of_node: Callable[[Node], Iterator[str]] = self._of_node
        if self._setting.blueprint.upload:
            of_node = partial(self._beside_a_file, file=FileCheck(self._setting))
        for node in self._shape.in_order:
            texts = (text for text in of_node(node) if isinstance(text, OfAField))
            yield from (Problem(node.id, str(text)) for text in texts)

    def _of_the_graph(self) -> Iterator[Problem]:
        """Run the checks that a workflow in code gets, for whatever the rules here have missed."""
        setting = self._setting
        built = Assembly(setting.name, setting.blueprint, self._toolbox).definition(setting.tenant)

        def label(id: str) -> str:
            node = self._shape.nodes.get(origin_of(id))
            return quoted(node.label) if node and node.label else ""

        for problem in built.problems:
            node = origin_of(problem.node)
            yield Problem(
                node if node in self._shape.nodes else START, problem.message_with_names(label)
            )

    def _of_node(self, node: Node) -> Iterator[str]:
        if node.id not in self._shape.reachable:
            if not isinstance(node, parts.End | parts.Merge | parts.Join):
                yield _("No path leads here. Send one here, or remove this step.")
            return
        if check := getattr(self, f"_{node.kind}", None):
            yield from check(node)
        if path := getattr(node, "each", ""):
            yield from self._reading(node, path, "list")
        if node.exit("change") and not self._setting.can_watch:
            yield _("Nothing about a request can be edited while it waits here.")
        if node.id in self._trapped:
            yield _("A request that comes here can never end. Give this loop a way out.")
        if node.id in self._spinning:
            yield _("This loop never waits for anyone or anything. Add a task or a wait to it.")
        for again in loops.repeated_by(self._shape, node):
            text = _("A path from here goes back before “%s”, which will then be done again.")
            yield Warn(text % again.label)
        for passed in loops.not_asked_again(self._shape, node):
            text = _("“%s” is not asked again after the request is changed here.")
            yield Warn(text % passed.label)

    @cached_property
    def _trapped(self) -> set[str]:
        stuck = self._shape.reachable - closure(self._ends, self._shape.predecessors)
        return loops.one_of_each(self._shape, stuck, self._shape.successors)

    @cached_property
    def _spinning(self) -> set[str]:
        return loops.without_a_wait(self._shape)

    def _start(self, node: parts.Start) -> Iterator[str]:
        if node.exits[0].to in self._ends:
            yield Warn(_("It has no steps yet. Press + to add one."))
        if not self._toolbox._facts.start_form:
            yield from self._form(node)
        yield from self._groups(node.starters)
        if node.message:
            if self._toolbox.name == BUILT_IN:
                yield _("Only a design with one of the site’s toolboxes can begin on a message.")
            yield from message_problems(node.message)
        if node.cron:
            yield from schedule_problems(node.cron, node.zone, self._setting)

    @cached_property
    def _ends(self) -> set[str]:
        return {node.id for node in self._setting.blueprint.nodes if node.kind == "end"}

    def _task(self, node: parts.Task) -> Iterator[str]:
        yield from self._for_people(node)
        if node.each and node.exits_of("on"):
            yield _("A task that is repeated for each item cannot have outcomes.")
        if node.each and node.corrects:
            yield _("A task that is repeated for each item cannot correct the request.")
        facts = self._toolbox._facts
        shows_private = node.corrects and any(name in facts.form_fields for name in facts.private)
        if shows_private and node.people.changed(requester=False):
            yield _("The request’s form has a private field, so only the requester can correct it.")

    def _approval(self, node: parts.Approval) -> Iterator[str]:
        yield from self._for_people(node)
        approved, rejected = (node.exit(f"on:{outcome}") for outcome in ("approve", "reject"))
        if approved and rejected and approved.to == rejected.to:
            yield Warn(_("It goes on the same way whether it is approved or rejected."))
        if node.need != "one" and node.people.requester:
            yield _("The requester has no vote on their own request.")
        if node.need != "one" and self._may_have_no_requester:
            yield _("A vote needs a requester, and a schedule or a message is none.")
        if node.need != "one":
            yield from self._can_list_members(node.people)

    def _for_people(self, node: parts.ForPeople) -> Iterator[str]:
        if not node.people:
            yield _("Choose who does this.")
        elif node.people == node.excluded or (
            node.people == People(requester=True) and node.excluded.requester
        ):
            yield _("Nobody can do this, since all who may are also excluded.")
        if self._has_groups(node.excluded):
            yield _("A group cannot be excluded.")
        yield from self._people(node, node.people)
        yield from self._people(node, node.excluded, are_needed=False)
        if not getattr(node, "corrects", False):
            yield from self._form(node)
            yield from self._own_fields(node, forms.fields_of(node.form))
        yield from self._text(node, node.instructions)

    def _choice(self, node: parts.Choice) -> Iterator[str]:
        for way in node.exits_of("way"):
            yield from self._condition(node, way.condition)
        rows = [row for way in node.exits_of("way") for row in way.condition.rows]
        provided_for = {row.field for row in rows if row.comparison in ("empty", "filled")}
        for row in rows:
            if (field := self._fields.find(node, row.field)) is None:
                continue
            if row.type == "text":
                results = [result.lower() for result in self._fields.results_for(row.field)]
                is_exact = row.comparison in ("is", "is_not") and row.value
                if results and is_exact and row.value.lower() not in results:
                    text = _("No row of the table gives “%(value)s” as “%(field)s”.")
                    yield Warn(text % {"value": row.value, "field": field.label})
            elif row.field not in provided_for and self._fields.is_optional(row.field):
                text = _("“%s” may be left empty, and then fits no condition. Make it required.")
                yield Warn(text % field.label)

    def _timer(self, node: parts.Timer) -> Iterator[str]:
        yield from self._reading(node, node.until, "date") if node.until else ()

    def _receive(self, node: parts.Receive) -> Iterator[str]:
        if not node.message:
            yield _("Give the name of the message.")
        yield from message_problems(node.message)
        if node.key == keys.SUBJECT and not self._toolbox._facts.subject:
            yield _("A request of this design has no subject.")
        elif node.key not in ("", keys.SUBJECT):
            yield from self._reading(node, node.key)
            field = self._fields.find(node, node.key)
            if is_secret(node.key) or (field and field.is_private):
                yield _("A secret or private field cannot be a message’s key.")
        if any(not name.isidentifier() or name in keys.RESERVED for name in node.keeps):
            yield _("A value of the message has a name that cannot be used.")
        yield from self._own_fields(node, (Field(name, name, "other") for name in node.keeps))

    def _table(self, node: parts.Table) -> Iterator[str]:
        if cause := tables.why_unreadable(node):
            yield cause
            return
        grid = tables.grid_of(node)
        yield from self._own_fields(node, tables.outputs_of(node))
        found = flaws.of(Cells(self._setting, node), grid)
        yield from [flaw.text for flaw in found if flaw.level == "error"][:MAX_FLAWS]
        yield from [Warn(flaw.text) for flaw in found if flaw.level == "warning"][:MAX_FLAWS]
        offered = self._setting.directory.groups
        yield from self._groups(name for name in grid.named("group") if name in offered)

    def _assign(self, node: parts.Assign) -> Iterator[str]:
        if not node.variable:
            yield _("Give the variable a name.")
            return
        key = keys.key_for(node.variable)
        yield from self._own_fields(node, [Field(key, "", node.type)])
        for other in self._fields.by_path[key]:
            if other.label.casefold() != node.variable.casefold():
                names = {"one": node.variable, "other": other.label}
                yield Warn(_("“%(one)s” and “%(other)s” are one variable.") % names)
        if node.expression:
            yield from self._expression(node, node.expression, is_shown=True)
        elif values.parsed(node.type, node.value) is None:
            yield _("Give the value to set.")

    def _notice(self, node: parts.Notice) -> Iterator[str]:
        if not node.people:
            yield _("Choose who is told.")
        if not node.text.strip():
            yield _("Write what they are told.")
        yield from self._people(node, node.people)
        yield from self._can_list_members(node.people)
        yield from self._text(node, node.text)

    def _step(self, node: parts.Step) -> Iterator[str]:
        if (tool := self._toolbox._steps.get(node.tool)) is None:
            yield _("The site does not offer the step “%s”.") % node.tool
            return
        yield from steps.errors_in(tool, self._setting.tenant, node.settings)
        # A file has its own ways to say where a result goes.
        for result in () if node.each or self._setting.blueprint.upload else results_of(tool, node):
            for other in self._fields.by_path[result.path]:
                if isinstance(self._shape.nodes.get(other.set_by), parts.Start | parts.ForPeople):
                    text = _(
                        "It would overwrite the answer to “%s”. "
                        "Remove that question, and add it again."
                    )
                    yield text % other.label

    def _call(self, node: parts.Call) -> Iterator[str]:
        if not node.workflow:
            yield _("Choose the workflow to run.")
        elif node.workflow == self._setting.name:
            yield _("A design cannot run itself.")
        elif node.workflow not in self._toolbox._calls:
            yield _("The site does not offer the workflow “%s”.") % node.workflow
        elif not (called := catalogue.current(node.workflow, self._setting.tenant)):
            yield _("The workflow “%s” is not published.") % node.workflow
        else:
            for name in sorted(private_variables(self._toolbox._facts) - {*called.facts.private}):
                field = self._fields.find(node, name) or self._fields.find(node, f"facts.{name}")
                text = _("“%s” is private, so this workflow is not given it.")
                yield Warn(text % (field.label if field else name))
        for task in self._shape.in_order:
            if getattr(task, "is_private", False) and node.id in self._shape.after(task.id):
                text = _("The answers to “%s” are private, so this workflow is not given them.")
                yield Warn(text % task.label)

    def _form(self, node: Node) -> Iterator[str]:
        for problem in form_checks.of(self._setting, node):
            yield OfAField(problem.text) if problem.is_error else Warn(problem.text)

    def _own_fields(self, node: Node, fields: Iterable[Field]) -> Iterator[str]:
        """Refuse to set a variable that people were asked for, or one of another type."""
        for field in fields:
            for other in self._fields.by_path.get(field.path, ()):
                setter = self._shape.nodes.get(other.set_by)
                if setter is node:
                    continue
                if setter is None or isinstance(setter, parts.Start | parts.ForPeople):
                    text = _(
                        "“%s” is filled in elsewhere, and would be overwritten here. Rename it."
                    )
                    yield text % other.label
                elif other.type != field.type:
                    yield _("“%s” holds another kind of value elsewhere.") % other.label

    def _people(self, node: Node, who: People, *, are_needed: bool = True) -> Iterator[str]:
        if are_needed and not self._setting.named_users.keys() >= set(who.users):
            yield _("It names someone who has left, or who cannot be chosen here.")
        yield from self._groups(who.groups)
        for name in who.functions:
            if name not in self._toolbox._people:
                yield _("The site does not offer “%s” as a way to find people.") % name
        for path in who.fields:
            yield from self._reading(
                node, path, "group" if path in self._group_fields else "person"
            )
        for id in who.answerers:
            if not isinstance(self._shape.nodes.get(id), parts.ForPeople):
                yield _("It names whoever did a step that has been removed.")
            elif node.id not in self._shape.after(id):
                yield _("“%s” does not come before this step.") % self._shape.nodes[id].label
        if are_needed and who.requester and self._may_have_no_requester:
            yield Warn(_("A request that a schedule or a message starts has no requester."))

    def _groups(self, names: Iterable[str]) -> Iterator[str]:
        for name in names:
            if name not in self._setting.directory.groups:
                yield _("There is no group “%s” to choose.") % name
            elif name not in self._groups_with_members:
                yield Warn(_("Nobody is in the group “%s”.") % name)

    def _has_groups(self, who: People) -> bool:
        return bool(who.groups or self._group_fields.intersection(who.fields))

    @cached_property
    def _group_fields(self) -> frozenset[str]:
        return tables.group_fields(self._setting.blueprint)

    def _can_list_members(self, who: People) -> Iterator[str]:
        if self._has_groups(who) and not people.can_list_members():
            yield _("The site cannot tell which members of a group are in this tenant.")

    @cached_property
    def _groups_with_members(self) -> set[str]:
        directory = self._setting.directory
        if directory.serves_all_tenants or not people.can_list_members():
            return set(directory.groups)
        named = {group for who in self._setting.all_people for group in who.groups}
        named.update(self._setting.blueprint.start.starters)
        members = people.members_of(named, self._setting.tenant).order_by()
        return set(members.values_list("groups__name", flat=True).distinct())

    @property
    def _may_have_no_requester(self) -> bool:
        start = self._setting.blueprint.start
        return bool(start.cron or start.message)

    def _condition(self, node: Node, condition: Condition) -> Iterator[str]:
        if condition.expression:
            yield from self._expression(node, condition.expression)
            return
        if not condition.rows:
            yield _("A path has no condition yet. Choose a field to test.")
        for row in condition.rows:
            yield from self._reading(node, row.field, row.type)
            if (field := self._fields.find(node, row.field)) is None:
                continue
            if not conditions.suits(row.type, row.comparison):
                yield _("“%s” cannot be compared in that way.") % field.label
            elif conditions.takes_a_value(row.comparison):
                if values.parsed(row.type, row.value) is None:
                    yield _("Give the value with which “%s” is compared.") % field.label
                elif field.choices and row.value not in dict(field.choices):
                    text = _("“%s” no longer has the option that is tested.")
                    yield OfAField(text % field.label)
        if len(conditions.as_expression(condition, self._not_texts)) > MAX_LENGTH:
            yield _("A condition is too long. Split it over two choices.")

    @cached_property
    def _not_texts(self) -> dict[str, set[str]]:
        return forms.options_that_are_not_text(self._setting.blueprint)

    def _reading(self, node: Node, path: str, type: str = "") -> Iterator[str]:
        """Check a field that a node reads, and that must be of a type if one is given."""
        if (field := self._fields.find(node, path)) is None:
            yield OfAField(_("It uses the field “%s”, which is not in this design.") % path)
        elif type and field.type != type:
            text = _("“%s” now holds another kind of value. Choose it again.")
            yield OfAField(text % field.label)
        elif not self._fields.can_exist_at(node, path):
            yield Warn(_("“%s” is read here before anything can have set it.") % field.label)

    def _expression(self, node: Node, text: str, *, is_shown: bool = False) -> Iterator[str]:
        """Check a typed expression. With `is_shown`, participants may come to see its value."""
        try:
            paths = conditions.paths_read(text)
        except Mistake as mistake:
            yield _("The expression cannot be read: %s.") % mistake
            return
        for path in sorted(paths - {"outcome"}):
            field = self._fields.find(node, path)
            if path.partition(".")[0] == "facts" and field is None:
                yield _("It uses the field “%s”, which is not in this design.") % path
            elif field is None or not self._fields.can_exist_at(node, path):
                yield Warn(_("“%s” is read here before anything can have set it.") % path)
            is_private = path in self._private_variables or (field and field.is_private)
            if is_shown and (is_secret(path) or is_private):
                yield _("“%s” is private. It can be tested, but not copied or shown.") % path

    @cached_property
    def _private_variables(self) -> set[str]:
        return private_answers(self._setting.blueprint) | private_variables(self._toolbox._facts)

    def _text(self, node: Node, text: str) -> Iterator[str]:
        for placeholder in PLACEHOLDER.findall(text):
            yield from self._expression(node, placeholder, is_shown=True)
