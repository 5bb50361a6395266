"""Turning a blueprint into a definition, by the same builder that workflows in code use.

A node of the blueprint keeps its id. Any node that is added for it has that id, a dot, and more.
A release's graph is stored once, and its functions are bound afresh by every later version of this
module. So the ids and the roles that are given here must never change.
"""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from datetime import timedelta
from typing import Any

from orchestra.core.graph.document import BEGIN, flow_id
from orchestra.core.graph.draft import Draft
from orchestra.core.graph.fields import Function, Raw
from orchestra.core.values.calendars import WorkingTime
from orchestra.definition import wiring
from orchestra.definition.builder import Builder, Scope
from orchestra.definition.declaration import Declaration
from orchestra.definition.definitions import Definition
from orchestra.definition.options import ForEach, Schedule
from orchestra.definition.requests import RequestOptions
from orchestra.definition.toolbox import Tool, Toolbox
from orchestra.designs import blueprint as parts
from orchestra.designs import calls, conditions, fields, forms, keys, steps, tables, values
from orchestra.designs.blueprint import START, Blueprint, Exit, Node, People, Time
from orchestra.designs.people import Approvers, Finder, Recipients
from orchestra.designs.shape import Flow, Shape, branch_of, parallel_of
from orchestra.designs.tables import running
from orchestra.models.fields import digest

Handle = wiring.Node[Any]


def origin_of(id: str) -> str:
    """Return the id of the blueprint's node that a node of the graph was made for."""
    return START if id == BEGIN else id.partition(".")[0].partition(":")[0]


class Assembly:
    """Builds one blueprint's draft. What the toolbox lacks is left unbound, with no error."""

    def __init__(self, name: str, blueprint: Blueprint, toolbox: Toolbox) -> None:
        assert blueprint.upload is None, "Use `assemble`."
        self.blueprint = blueprint
        self.toolbox = toolbox
        self.draft = Draft(name)
        self.flows: dict[
            str, Flow
        ] = {}  # By the id of a flow in the graph, the exit it stands for.
        self._shape = Shape(blueprint)
        self._top: Builder[Any] = Builder(self.draft, None)
        self._scopes: dict[str, Scope[Any]] = {}  # By the id of the parallel node.
        self._handles: dict[str, Handle] = {}
        self._catchers: set[str] = set()
        self._group_fields = tables.group_fields(blueprint)
        self._not_texts = forms.options_that_are_not_text(blueprint)
        self._options: dict[str, Any] = {}  # Those of the whole graph.
        self._start_form = self._form_to_start()
        nodes = [node for node in self._shape.in_order if node.id in self._shape.reachable]
        for node in nodes:
            self._handles[node.id] = getattr(self, f"_{node.kind}")(node)
        for node in nodes:
            for exit in node.exits:
                self._connect(node, exit)

    def definition(self, tenant: str, release: str | None = None) -> Definition:
        start = self.blueprint.start
        facts = replace(self.toolbox._facts, start_form=self._start_form)
        facts = replace(facts, option_labels=forms.option_labels(self.blueprint))
        facts = replace(facts, date_paths=forms.date_paths(self.blueprint))
        if facts.listed is not None and not self.toolbox._facts.start_form:
            own = [field.path for field in forms.fields_of(start.form)]
            facts = replace(facts, listed=[*facts.listed, *own])
        nodes = (self.blueprint.by_id[id] for id in self._handles)
        withdrawable = [node.id for node in nodes if getattr(node, "withdrawable", False)]
        starters = list(start.starters) if start.is_offered else []
        return Declaration(
            draft=self.draft,
            label=self.blueprint.label,
            subject=self.toolbox._facts.subject,
            options=self._options,
            lane=None,
            schedule=Schedule(start.cron, zone=start.zone) if start.cron else None,
            requests=RequestOptions(
                self._start_form,
                # With an empty list nobody may start it, and its form still gives the facts.
                starters if self._start_form and (starters or not start.is_offered) else None,
                withdrawable,
            ),
            facts=facts,
            tenant=tenant,
            release=release,
        ).definition

    def _form_to_start(self) -> type | None:
        """Return the toolbox's start form, or else the design's, which cannot make a subject."""
        facts = self.toolbox._facts
        start = self.blueprint.start
        if facts.start_form or facts.subject or not (start.form or start.is_offered):
            return facts.start_form  # type: ignore[no-any-return]
        return forms.read(start.form or forms.EMPTY).form_class

    # One method for each kind of node adds that node, and returns its handle.

    def _start(self, node: parts.Start) -> Handle:
        beginnings = [self._top.begin]
        if node.message:
            beginnings.append(self._top._add("begin", f"{START}.message", message=node.message))
        # Flows can lead back to a gateway, and not to a beginning.
        gateway = self._top.choice(START, stage=node.stage or None)
        for beginning in beginnings:
            beginning.then(gateway)
        return gateway

    def _task(self, node: parts.Task) -> Handle:
        outcomes = {exit.outcome: exit.label or None for exit in node.exits_of("on")}
        form = self._start_form if node.corrects else self._form_of(node)
        handle = self._offered(
            node, outcomes=outcomes, form=form, shared=not node.is_private, **self._repeats(node)
        )
        if node.each:  # It has no outcomes, so passing it over decides nothing.
            self.draft.nodes[-1]["for_each"]["may_be_empty"] = True
        return handle

    def _approval(self, node: parts.Approval) -> Handle:
        if node.need == "one":
            outcomes = [exit.outcome for exit in node.exits_of("on")]
            return self._offered(node, outcomes=outcomes, form=self._form_of(node), shared=True)
        approvers = Approvers(self._finder(node.people), self._finder(node.excluded))
        handle = self._builder(node).approval(
            node.id,
            self._bound(node, "over", approvers, node.people),
            need=node.need,
            parallel=True,
            due=self._duration(node.due),
            remind=self._duration(node.reminder),
            form=self._form_of(node),
            send_back=bool(node.exit("on:send_back")),
            exclude=self._users(node, "exclude", node.excluded),
            description=node.instructions,
            **self._names(node),
        )
        self.draft.nodes[-1]["answered_by"] = keys.ANSWERED_BY
        return handle

    def _offered(self, node: parts.ForPeople, **options: Any) -> Handle:
        """Add a task that any one of its people may answer."""
        options |= {"remind": self._duration(node.reminder), "answered_by": keys.ANSWERED_BY}
        return self._builder(node).task(
            node.id,
            users=self._users(node, "users", node.people) or [],
            groups=self._groups(node),
            exclude=self._users(node, "exclude", node.excluded),
            due=self._duration(node.due),
            description=node.instructions,
            **self._names(node),
            **options,
        )

    def _choice(self, node: Node) -> Handle:
        return self._builder(node).choice(node.id, **self._names(node))

    _merge = _choice

    def _parallel(self, node: parts.Parallel) -> Handle:
        scope = self._scopes[node.id] = self._builder(node).scope(node.id, **self._names(node))
        return scope

    def _join(self, node: parts.Join) -> Handle:
        # A branch may come to the join by any of several flows.
        return self._scopes[node.of].inclusive(node.id)

    def _timer(self, node: parts.Timer) -> Handle:
        after = None if node.until else self._duration(node.duration)
        until = f"date({node.until})" if node.until else None
        return self._builder(node).timer(node.id, after=after, until=until, **self._names(node))

    def _receive(self, node: parts.Receive) -> Handle:
        match: Any = node.key or None
        if node.key == keys.SUBJECT:
            match = _subject_key
        # Whoever sends the message must not be able to set a field that has been approved.
        kept = ", ".join(f"{name}: {name}" for name in node.keeps)
        options: dict[str, Any] = {"keeps": f"feel: {{{kept}}}", **self._names(node)}
        return self._builder(node).receive(node.id, node.message, match=match, **options)

    def _table(self, node: parts.Table) -> Handle:
        facts = self.toolbox._facts
        private = {*facts.private, *(f"facts.{name}" for name in facts.private)}
        private |= fields.private_answers(self.blueprint)
        offered = {name for name in facts.declared if facts.path_of(name)}
        self.draft.bind(node.id, "run", running.function_for(node, offered, private))
        return self._builder(node)._add("step", node.id, **self._names(node))

    def _assign(self, node: parts.Assign) -> Handle:
        value = node.expression or values.literal(node.type, node.value)
        variables = {keys.key_for(node.variable): value}
        return self._builder(node).assign(node.id, variables, **self._names(node))

    def _notice(self, node: parts.Notice) -> Handle:
        to = self._bound(node, "to", Recipients(self._finder(node.people)), node.people)
        return self._builder(node).notify(node.id, to, node.text, **self._names(node))

    def _step(self, node: parts.Step) -> Handle:
        options = self._names(node) | self._repeats(node)
        if (tool := self.toolbox._steps.get(node.tool)) is None:
            return self._builder(node)._add("step", node.id, **options)
        function = steps.function_for(tool, node.settings)
        return self._builder(node).step(
            function, id=node.id, **options | self._options_of(tool, node)
        )

    def _options_of(self, tool: Tool, node: parts.Step) -> dict[str, Any]:
        options: dict[str, Any] = dict(tool.options)
        if limit := tool.options.get("limit"):  # It holds for all uses of the tool together.
            options["limit"] = replace(limit, name=limit.name or f"{self.toolbox.name}.{tool.name}")
        if any(field.path == node.id for field in fields.results_of(tool, node)):
            options["into"] = node.id
        return options

    def _call(self, node: parts.Call) -> Handle:
        handle = self._builder(node).call(
            node.id,
            node.workflow,
            inputs="all",
            outputs={node.id: calls.end_reached(self.blueprint, node)},
            **self._names(node),
            **self._repeats(node),
        )
        self._withhold_private_answers(self.draft.nodes[-1])
        return handle

    def _withhold_private_answers(self, call: Raw) -> None:
        """Empty them in the inputs of a called workflow, which does not know them as private."""
        if names := sorted(fields.private_answers(self.blueprint)):
            call["inputs"] = dict.fromkeys(names, "null") | (call.get("inputs") or {})

    def _end(self, node: parts.End) -> Handle:
        return self._top.end(node.id, **self._names(node))

    def _connect(self, node: Node, exit: Exit) -> None:
        """Add the flow for an exit. One that leaves parallel branches withdraws the others."""
        branch = branch_of(node, exit)
        level = self._shape.level_of(branch, self.blueprint.by_id[exit.to])
        target = self._handles[exit.to]
        if level != branch:
            target = self._way_out(node, exit, branch, level)
        self._source_of(node, exit).then(target)
        flow = self.draft.flows[-1]
        self.flows[flow_id(flow["source"], flow["target"], flow["ordinal"])] = Flow(
            node.id, exit.name
        )

    def _way_out(self, node: Node, exit: Exit, branch: str, level: str | None) -> Handle:
        """Add an end that raises an error, and a catcher on the outermost scope that it leaves."""
        levels = list(self._shape.around(branch))
        outermost = self._scopes[parallel_of(levels[levels.index(level or "") - 1])]
        code = f":leave:{outermost.id}:{exit.to}"  # With the colon, no other catcher takes it.
        label = self.blueprint.by_id[exit.to].label or None
        if code not in self._catchers:
            self._catchers.add(code)
            catcher = outermost.on_error(code, id=f"{outermost.id}.to.{exit.to}", label=label)
            catcher.then(self._handles[exit.to])
        id = f"{node.id}.leaves.{exit.name.replace(':', '.')}"
        return self._scopes[parallel_of(branch)].end(id, error=code)

    def _source_of(self, node: Node, exit: Exit) -> wiring.Source:
        handle = self._handles[node.id]
        id = f"{node.id}.{exit.name}"
        match exit.sort:
            case "on":
                return handle.on(exit.outcome)
            case "way":
                return handle.when(conditions.as_expression(exit.condition, self._not_texts))
            case "otherwise":
                return handle.otherwise()
            case "branch":
                return self._scopes[node.id].begin
            case "timeout":
                assert isinstance(node, parts.Waiting)
                return handle.after(self._duration(node.timeout) or timedelta(), id=id)
            case "error":
                return handle.on_error(id=id)
            case "change":
                return handle._watch("change", id, None, facts=())
        return self._scopes[node.of] if isinstance(node, parts.Join) else handle

    def _builder(self, node: Node) -> Builder[Any]:
        return self._scopes[parallel_of(node.branch)] if node.branch else self._top

    def _names(self, node: Node) -> dict[str, Any]:
        return {"label": node.label or None, "stage": node.stage or None}

    def _repeats(self, node: parts.Task | parts.Step | parts.Call) -> dict[str, Any]:
        if not node.each:
            return {}
        items = self._bound(node, "over", _items_of(node.each), node.each)
        return {"for_each": ForEach(items, item=keys.ITEM), "into": node.id}

    def _form_of(self, node: parts.ForPeople) -> type | None:
        has_questions = node.form and node.form.get("components")
        return forms.read(node.form).form_class if node.form and has_questions else None

    def _duration(self, time: Time | None) -> timedelta | WorkingTime | None:
        if time is None:
            return None
        calendar = self.toolbox._calendar
        working = {"working_days": calendar.days, "working_hours": calendar.hours}
        if time.unit in working:
            return working[time.unit](time.amount)
        return timedelta(**{time.unit: time.amount})

    def _finder(self, people: People) -> Finder:
        return Finder(people, self.toolbox, self._group_fields)

    def _groups(self, node: parts.ForPeople) -> Any:
        """Return the option that gives a task's groups, of which a table may have chosen some."""
        if self._group_fields.isdisjoint(node.people.fields):
            return list(node.people.groups)
        return self._bound(node, "groups", self._finder(node.people).groups, node.people)

    def _users(self, node: Node, role: str, people: People) -> Any:
        """Return the option that gives the users whom `people` names, or None if it names none."""
        named = people.changed(groups=())
        return self._bound(node, role, self._finder(named), named) if named else None

    def _bound(
        self, node: Node, role: str, function: Callable[..., Any], source: People | str
    ) -> Any:
        """Bind a function that was made from a setting, and return what stands for it.

        The role has a digest of the setting, by which a migration can tell that it has changed.
        """
        needed: tuple[str, ...] = ()
        if isinstance(source, People):
            needed, source = source.functions, source.model_dump_json(exclude_defaults=True)
        role = f"{role}:{digest(source)[:12]}"
        if all(name in self.toolbox._people for name in needed):
            self.draft.bind(node.id, role, function)
        return Function(role=role)


def _subject_key(ctx: Any) -> str:
    return str(ctx.instance.subject_id)


def _items_of(path: str) -> Callable[[Any], Any]:
    """Return a function that gives a list's items, and none for a list that was hidden."""

    def items(ctx: Any) -> list[Any]:
        if (value := values.value_of(ctx, path)) is None:
            return []
        if isinstance(value, str | Mapping) or not isinstance(value, Iterable):
            raise TypeError(f"{path!r} is not a list.")
        return [getattr(item, "pk", item) for item in value]

    return items
