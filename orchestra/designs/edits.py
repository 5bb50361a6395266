"""The edits of a draft. Each returns a new blueprint, or raises `InvalidInput` and changes nothing.

No edit drops a node that has settings, unless it is asked to. A node that nothing leads to any more
stays in the draft, where it is marked as a problem. Only ends and merges go by themselves.
"""

from collections.abc import Callable, Iterable, Mapping
from itertools import count
from typing import Any

from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy

from orchestra.designs import blueprint as parts
from orchestra.designs import keys
from orchestra.designs.blueprint import START, Blueprint, Exit, Node, People, Time
from orchestra.designs.shape import Flow, Shape, branch_of
from orchestra.exceptions import InvalidInput
from orchestra.words import for_the_site

NewId = Callable[[str], str]  # Makes the id of a new node of a kind.

KINDS: dict[str, type[Node]] = {
    "task": parts.Task,
    "approval": parts.Approval,
    "choice": parts.Choice,
    "parallel": parts.Parallel,
    "timer": parts.Timer,
    "receive": parts.Receive,
    "table": parts.Table,
    "assign": parts.Assign,
    "notice": parts.Notice,
    "step": parts.Step,
    "call": parts.Call,
    "end": parts.End,
}


def blank(label: str, new_id: NewId = keys.new_id) -> Blueprint:
    end = parts.End(kind="end", id=new_id("end"), label=for_the_site(gettext_lazy("Done")))
    start = parts.Start(kind="start", id=START, exits=(Exit(name="next", to=end.id),))
    return Blueprint(label="-", nodes=(start, end)).changed(label=label)


def add(
    blueprint: Blueprint,
    flow: Flow,
    kind: str,
    id: str,
    new_id: NewId = keys.new_id,
    **settings: Any,
) -> Blueprint:
    """Put a new node on a flow. `new_id` names the nodes that come with it, such as a merge."""
    source, exit = exit_of(blueprint, flow)
    if kind not in KINDS:
        raise InvalidInput(_("There is no such kind of step."))
    # On a flow that leaves parallel branches, the new node comes after the others are withdrawn.
    branch = Shape(blueprint).level_of(branch_of(source, exit), blueprint.node(exit.to))
    place: dict[str, Any] = {"branch": "" if kind == "end" else branch}
    onward = (Exit(name="next", to=exit.to),)
    companions: list[Node] = []
    exits: tuple[Exit, ...] = () if kind == "end" else onward
    if kind == "approval":
        rejected = _end_called(blueprint, for_the_site(gettext_lazy("Rejected")), new_id)
        companions.append(rejected)
        exits = (Exit(name="on:approve", to=exit.to), Exit(name="on:reject", to=rejected.id))
        settings = {"excluded": People(requester=True), "withdrawable": True} | settings
    elif kind == "choice":
        merge = parts.Merge(kind="merge", id=new_id("merge"), exits=onward, **place)
        companions.append(merge)
        exits = (Exit(name="way:1", to=merge.id), Exit(name="otherwise", to=merge.id))
    elif kind == "parallel":
        join = parts.Join(kind="join", id=new_id("join"), of=id, exits=onward, **place)
        companions.append(join)
        exits = (Exit(name="branch:1", to=join.id), Exit(name="branch:2", to=join.id))
    node = KINDS[kind].checked(kind=kind, id=id, exits=exits, **place, **settings)
    if id in blueprint.by_id:
        raise InvalidInput(_("Two steps have the same id."))
    return _with(blueprint, _with_exit(source, exit.changed(to=id)), node, *companions)


def change(blueprint: Blueprint, id: str, **settings: Any) -> Blueprint:
    """Change some of a node's settings, and leave its other settings and its exits as they are."""
    if settings.keys() & {"kind", "id", "branch", "exits", "of"}:
        raise InvalidInput(_("That is no setting."))
    return _with(blueprint, blueprint.node(id).changed(**settings))


def change_exit(blueprint: Blueprint, flow: Flow, **settings: Any) -> Blueprint:
    """Change an exit's label or condition."""
    source, exit = exit_of(blueprint, flow)
    return _with(blueprint, _with_exit(source, exit.changed(**settings, name=exit.name)))


def redirect(blueprint: Blueprint, id: str, targets: Mapping[str, str]) -> Blueprint:
    """Send some of a node's flows to other nodes. `targets` has their ids, by exit."""
    node = blueprint.node(id)
    for name, target in targets.items():
        node = _with_exit(node, exit_of(blueprint, Flow(id, name))[1].changed(to=target))
    return _with(blueprint, node)


def remove(blueprint: Blueprint, id: str, new_id: NewId = keys.new_id) -> Blueprint:
    """Remove a node, and lead the flows that came to it to the node that followed it."""
    node = blueprint.node(id)
    if isinstance(node, parts.Start):
        raise InvalidInput(_("The start cannot be removed."))
    if isinstance(node, parts.End):
        raise InvalidInput(_("An end goes by itself once no path leads to it."))
    if isinstance(node, parts.Parallel | parts.Join):
        return _one_after_another(blueprint, getattr(node, "of", id), new_id)
    first = node.exit("otherwise") or node.exit("on:approve")
    following = (first or next(exit for exit in node.exits if exit.sort in node.main_exits)).to
    return _bridged(blueprint, {id: following}, blueprint.nodes, new_id)


def add_exit(blueprint: Blueprint, id: str, label: str = "") -> Blueprint:
    """Give a task one more outcome, a choice one more way, or parallel branches one more."""
    node = blueprint.node(id)
    names = {exit.name for exit in node.exits}
    if isinstance(node, parts.Task):
        outcome = keys.key_for(label, [exit.outcome for exit in node.exits_of("on")])
        first = node.exit("next") or node.exits_of("on")[0]
        new = Exit.checked(name=f"on:{outcome}", to=first.to, label=label)
    elif isinstance(node, parts.Choice | parts.Parallel):
        sort = "way" if isinstance(node, parts.Choice) else "branch"
        name = next(name for n in count(1) if (name := f"{sort}:{n}") not in names)
        join = Shape(blueprint).joins.get(id)
        new = Exit.checked(name=name, to=join.id if join else _merge_of(blueprint, node))
    else:
        raise InvalidInput(_("This step cannot have another path."))
    main = [exit for exit in node.exits if exit.sort == new.sort]
    rest = [exit for exit in node.exits if exit.sort not in (new.sort, "next")]
    return _with(blueprint, node.changed(exits=(*main, new, *rest)))


def remove_exit(blueprint: Blueprint, flow: Flow) -> Blueprint:
    """Take away an outcome, a choice's way, an empty branch, or what follows a side exit."""
    node, exit = exit_of(blueprint, flow)
    rest = [other for other in node.exits if other is not exit]
    is_the_last = not any(other.sort == exit.sort for other in rest)
    if exit.sort == "branch":
        if any(other.branch == branch_of(node, exit) for other in blueprint.nodes):
            raise InvalidInput(_("Remove the steps of that branch first."))
        if len(rest) < 2:
            raise InvalidInput(_("Parallel branches are at least two. Remove them all instead."))
    elif exit.sort == "on" and is_the_last:
        rest.insert(0, Exit(name="next", to=exit.to))
    elif exit.sort == "way" and is_the_last:
        raise InvalidInput(_("A choice needs a condition. Remove the whole choice instead."))
    settings = {"timeout": None} if exit.name == "timeout" else {}
    return _with(blueprint, node.changed(exits=tuple(rest), **settings))


def try_earlier(blueprint: Blueprint, flow: Flow) -> Blueprint:
    """Swap a choice's way with the one before it. The first way whose condition holds is taken."""
    node, exit = exit_of(blueprint, flow)
    exits = list(node.exits)
    at = exits.index(exit)
    if at == 0 or exits[at - 1].sort != exit.sort:
        raise InvalidInput(_("That path is the first already."))
    exits[at - 1], exits[at] = exit, exits[at - 1]
    return _with(blueprint, node.changed(exits=tuple(exits)))


def set_timeout(
    blueprint: Blueprint, id: str, time: Time | None, new_id: NewId = keys.new_id
) -> Blueprint:
    """Set how long a node may wait. A new timeout leads to an end of its own."""
    node = blueprint.node(id)
    if node.exit("timeout"):
        if time is None:
            return remove_exit(blueprint, Flow(id, "timeout"))
        return change(blueprint, id, timeout=time)
    if time is None:
        return blueprint
    end = _end_called(blueprint, for_the_site(gettext_lazy("Timed out")), new_id)
    exits = (*node.exits, Exit(name="timeout", to=end.id))
    return _with(blueprint, node.changed(timeout=time, exits=exits), end)


def set_side_exit(
    blueprint: Blueprint, flow: Flow, is_wanted: bool, new_id: NewId = keys.new_id
) -> Blueprint:
    """Give a node the exit "error", "change" or "on:send_back", or take that exit away."""
    node = blueprint.node(flow.source)
    if bool(node.exit(flow.exit)) == is_wanted:
        return blueprint
    if not is_wanted:
        return _without_the_correction(blueprint, flow)
    target = _beginning_of_the_review(blueprint, node)
    if flow.exit == "error":
        target = _end_called(blueprint, for_the_site(gettext_lazy("Failed")), new_id)
    elif flow.exit == "on:send_back":
        corrections = (other for other in blueprint.nodes if getattr(other, "corrects", False))
        reusable = (one for one in corrections if one.exits[0].to == target.id and not one.branch)
        target = next(reusable, None) or _correction(target, new_id)
    exits = (*node.exits, Exit.checked(name=flow.exit, to=target.id))
    return _with(blueprint, target, node.changed(exits=exits))


def _correction(then: Node, new_id: NewId) -> Node:
    """Make the task at which the requester corrects a request that was sent back."""
    return parts.Task(
        kind="task",
        id=new_id("task"),
        label=for_the_site(gettext_lazy("Correct the request")),
        branch=then.branch,
        people=People(requester=True),
        corrects=True,
        withdrawable=True,
        exits=(Exit(name="next", to=then.id),),
    )


def _without_the_correction(blueprint: Blueprint, flow: Flow) -> Blueprint:
    """Remove a side exit, with the correction that came with it if nobody has changed that."""
    target = blueprint.node(exit_of(blueprint, flow)[1].to)
    edited = remove_exit(blueprint, flow)
    if not target.exits or Shape(edited).incoming[target.id]:
        return edited
    as_it_came = _correction(blueprint.node(target.exits[0].to), lambda kind: target.id)
    if target != as_it_came:
        return edited
    return _tidied(edited, [node for node in edited.nodes if node.id != target.id])


def _beginning_of_the_review(blueprint: Blueprint, node: Node) -> Node:
    """Find where an edited request goes back to, so that each earlier decision is made again.

    That is the start, unless a step of the site's would then run twice. It is then the node that
    follows the last such step.
    """
    shape = Shape(blueprint)
    earlier = shape.before(node.id)
    order = [other for other in shape.in_order if other.id in earlier or other is node]
    order = order[: order.index(node) + 1]
    effects = [at for at, one in enumerate(order[:-1]) if isinstance(one, parts.Step | parts.Call)]
    return next(
        other
        for other in order[effects[-1] + 1 if effects else 0 :]
        if not isinstance(other, parts.Join) and shape.level_of(node.branch, other) is not None
    )


def _merge_of(blueprint: Blueprint, choice: Node) -> str:
    """Find where a choice's ways meet again, or else where its last way leads."""
    shape = Shape(blueprint)
    reached = [shape.after(exit.to) | {exit.to} for exit in choice.exits]
    later = shape.in_order[shape.in_order.index(choice) :]
    merges = (node for node in later if node.kind == "merge" and node.branch == choice.branch)
    shared = (node.id for node in merges if all(node.id in ids for ids in reached))
    return next(shared, choice.exits[-1].to)


def _one_after_another(blueprint: Blueprint, parallel_id: str, new_id: NewId) -> Blueprint:
    """Remove a fork and its join, and keep the nodes of their branches in one row."""
    shape = Shape(blueprint)
    parallel, join = blueprint.node(parallel_id), shape.joins[parallel_id]
    following = join.exits[0].to
    nodes: list[Node] = list(blueprint.nodes)
    for exit in reversed(parallel.exits):
        branch = branch_of(parallel, exit)
        for at, node in enumerate(nodes):
            if branch in shape.around(blueprint.nodes[at].branch):
                nodes[at] = _led_elsewhere(node, {join.id: following})
            if node.branch == branch:
                nodes[at] = nodes[at].changed(branch=parallel.branch)
        following = following if exit.to == join.id else exit.to
    return _bridged(blueprint, {parallel.id: following, join.id: following}, nodes, new_id)


def _bridged(
    blueprint: Blueprint, gaps: dict[str, str], nodes: Iterable[Node], new_id: NewId
) -> Blueprint:
    """Drop the nodes that are keys of `gaps`, and lead their flows to the nodes that are values."""
    kept = {node.id: node for node in nodes if node.id not in gaps}
    if not gaps.keys().isdisjoint(gaps.values()):  # It led only back to itself.
        end = _end_called(blueprint, for_the_site(gettext_lazy("Done")), new_id)
        gaps = dict.fromkeys(gaps, end.id)
        kept[end.id] = end
    return _tidied(blueprint, [_led_elsewhere(node, gaps) for node in kept.values()])


def _led_elsewhere(node: Node, new_targets: dict[str, str]) -> Node:
    if new_targets.keys().isdisjoint(exit.to for exit in node.exits):
        return node
    exits = (exit.changed(to=new_targets.get(exit.to, exit.to)) for exit in node.exits)
    return node.changed(exits=tuple(exits))


def _end_called(blueprint: Blueprint, label: str, new_id: NewId) -> Node:
    """Return the end that has this label, or a new one."""
    ends = (node for node in blueprint.nodes if node.kind == "end" and node.label == label)
    return next(ends, None) or parts.End(kind="end", id=new_id("end"), label=label)


def exit_of(blueprint: Blueprint, flow: Flow) -> tuple[Node, Exit]:
    """Return the node and the exit by which a flow leaves, or raise `InvalidInput`."""
    source = blueprint.node(flow.source)
    if (exit := source.exit(flow.exit)) is None:
        raise InvalidInput(_("That path is not in the draft."))
    return source, exit


def _with_exit(node: Node, new: Exit) -> Node:
    return node.changed(exits=tuple(new if exit.name == new.name else exit for exit in node.exits))


def _with(blueprint: Blueprint, *nodes: Node) -> Blueprint:
    """Return the blueprint with these nodes, each in the place of any that has its id."""
    return _tidied(blueprint, (blueprint.by_id | {node.id: node for node in nodes}).values())


def _tidied(blueprint: Blueprint, nodes: Iterable[Node]) -> Blueprint:
    """Return a checked blueprint of these nodes, less the ends and merges that serve nothing."""
    edited = blueprint.changed(nodes=tuple(nodes))
    Shape(edited).check()
    while True:
        shape = Shape(edited)
        idle = next((node for node in edited.nodes if _is_idle(shape, node)), None)
        if idle is None:
            return edited
        gap = {idle.id: idle.exits[0].to} if idle.exits else {}
        kept = (_led_elsewhere(node, gap) for node in edited.nodes if node is not idle)
        edited = edited.changed(nodes=tuple(kept))


def _is_idle(shape: Shape, node: Node) -> bool:
    """Say whether a node is an end that no flow reaches, or a merge of fewer than two flows."""
    if isinstance(node, parts.End):
        return not shape.incoming[node.id]
    return isinstance(node, parts.Merge) and len(shape.incoming[node.id]) < 2
