"""What is wrong with an uploaded draft, and all that its file may not reach.

The rules look at the graph that was read, so they hold however the file spells a thing.
"""

import json
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cached_property
from threading import Lock
from typing import Any
from xml.etree.ElementTree import Element

from cachetools import LRUCache, cached
from django.utils.translation import gettext as _

from orchestra.core import soundness
from orchestra.core.graph import functions, specs, validation
from orchestra.core.graph import problems as graph_problems
from orchestra.core.graph.fields import Computed
from orchestra.core.graph.graph import Graph
from orchestra.core.graph.problems import Urgency
from orchestra.core.kernel.foreach import MAX_ITEMS_OF_A_DESIGN
from orchestra.core.kernel.host import Person
from orchestra.core.values.masking import is_secret
from orchestra.definition.toolbox import BUILT_IN
from orchestra.designs import blueprint as parts
from orchestra.designs import forms, people
from orchestra.designs.assembly import origin_of
from orchestra.designs.blueprint import START, Node
from orchestra.designs.fields import private_variables
from orchestra.designs.setting import Setting
from orchestra.designs.shared_checks import Warn, message_problems
from orchestra.designs.uploads import loops
from orchestra.designs.uploads.assembly import UploadAssembly
from orchestra.designs.uploads.bundle import processes_in
from orchestra.designs.uploads.outline import groups_of
from orchestra.formats import xml
from orchestra.formats.bpmn.formulas import without_texts
from orchestra.formats.checking import table_findings
from orchestra.formats.forms.files import parse_json
from orchestra.formats.forms.reading import Unreadable
from orchestra.models import eligibility
from orchestra.store.database import alias
from orchestra.tenancy import site_has_tenants

# By kind, the options that a file may give a node. An export can write any other too.
_EVERY_KIND = {"kind", "id", "scope", "join", "split"}
_ALLOWED = {
    "begin": "message",
    "gateway": "",
    "race": "",
    "end": "terminate error",
    "step": "into for_each",
    "task": "assignee users groups exclude outcomes form due due_at remind working answered_by"
    " title into for_each",
    "receive": "message match keeps",
    "scope": "private sealed into for_each",
    "call": "workflow chooses inputs outputs all_inputs all_outputs outputs_with_events"
    " into for_each",
    "assign": "values local reads_the_message",
    "send": "message key values broadcast family_only",
    "notify": "to",
    "escalate": "code",
    "condition": "holds",
    "compensate": "of terminate",
    "timer": "after until working",
    "timeout": "host interrupt after at every times cycle cycle_ends working",
    "error": "host interrupt code",
    "message": "host interrupt message match keeps",
    "escalation": "host interrupt code",
    "conditional": "host interrupt holds",
    "change": "host interrupt facts",
    "compensation": "host interrupt",
}
_PEOPLE = ("assignee", "users", "groups")
# The options whose value others can come to see. A condition only chooses a path.
_SHOWN = {*_PEOPLE, "exclude", "values", "inputs", "outputs", "key", "match", "keeps", "for_each"}
_SHOWN |= {"due_at", "until", "at", "cycle", "cycle_ends", "named", "coded", "says"}
_EVALUATED = re.compile(r"^\s*=.*|(?:\{\{|[$#]\{).*\}", re.DOTALL)  # In a form's text.
_FACTS = re.compile(r"(?<![\w.])facts\b(?:\s*\.\s*(\w+))?")


class FileCheck:
    def __init__(self, setting: Setting) -> None:
        self._setting = setting
        self._shape = setting.shape
        self._fields = setting.fields
        self._toolbox = setting.toolbox
        self._built = UploadAssembly(setting.name, setting.blueprint, setting.toolbox)
        self._reader = self._built.reading.reader
        self._draft = self._built.draft
        self._definition = self._built.definition(setting.tenant)
        self._graph = self._definition.graph_as_written

    def problems(self) -> list[tuple[str, str]]:
        """List the id of a node and the text for each error, and for each `Warn`."""
        texts = [(node.id, text) for node in self._shape.in_order for text in self._of_node(node)]
        texts += [*self._of_the_file(), *self._of_the_forms(), *self._of_the_gaps()]
        texts += [(id, text) for id, node in self._graph.nodes.items() for text in self._of(node)]
        texts += [
            (flow.source, t) for flow in self._graph.document.flows for t in self._facts(flow.when)
        ]
        if not self._definition.problems:  # These searches rely on a valid graph.
            texts += self._of_the_paths()
        return [(self._place(id), text) for id, text in texts]

    def groups_at(self, node: Node) -> Iterable[str]:
        """List the groups that apply at a node, but for those among its `people`."""
        if isinstance(node, parts.Start):
            return node.starters
        task = self._graph.nodes.get(node.id)
        is_the_files = isinstance(task, specs.TaskSpec) and not getattr(node, "people", None)
        groups = getattr(task, "groups", None) if is_the_files else None
        return groups if isinstance(groups, tuple) else ()

    def has_another_form(self, node: Node) -> bool:
        """Say whether the author has changed a node's form."""
        base = self._built.outlined.get(node.id)
        return getattr(node, "form", None) != getattr(base, "form", None)

    def _place(self, id: str) -> str:
        """Return the node at which to show a problem of a graph's node or of an element."""
        element = self._reader.index.get(id) if id not in self._graph.nodes else None
        if element is not None and element.tag == "sequenceFlow":
            element = self._reader.find(element.get("sourceRef"))
        node = origin_of(id) if element is None else self._reader.id(element)
        return node if node in self._shape.nodes else START

    def _said(self, problem: graph_problems.Problem) -> str:
        return self._built.reading.in_words(problem)

    def _of_node(self, node: Node) -> Iterator[str]:
        """Check that the author has set what the file leaves open."""
        if isinstance(node, parts.Start):
            yield from self._start(node)
        elif isinstance(node, parts.Task):
            yield from self._task(node)
        elif isinstance(node, parts.Step) and not node.tool:
            yield from self._unbound(node)

    def _start(self, node: parts.Start) -> Iterator[str]:
        if not node.cron and (self._reader.cron or self._reader.needs_schedule):
            yield _("The file starts on a timer. Give its schedule under “Other ways to start”.")
        if self._toolbox._facts.start_form and any(not use.node for use in self._reader.forms):
            yield Warn(_("The toolbox’s form is shown in place of the file’s."))

    def _task(self, node: parts.Task) -> Iterator[str]:
        raw = self._built.as_read.get(node.id, {})
        names_people = any(isinstance(raw.get(name), str | dict) for name in _PEOPLE)
        if not node.people and (groups_of(raw) or not (names_people or raw.get("users"))):
            yield _("Choose who does this.")
        for placeholder in re.findall(r"\$\{[^{}]*\}", self._draft.descriptions.get(node.id, "")):
            yield from self._facts(placeholder, is_shown=True)

    def _unbound(self, node: parts.Step) -> Iterator[str]:
        gap = self._draft.from_a_file.gaps.get((node.id, "run"))
        decisions = [use.reference for use in self._reader.decisions if use.node == node.id]
        if gap and gap.urgency is Urgency.FAULTY:
            yield self._said(gap.problem)
        elif decisions:
            yield _("Upload the DMN file that has the decision “%s”.") % decisions[0]
        elif gap:
            yield _("Choose which of the site’s steps does this.")
        else:
            yield Warn(_("Nobody is asked here, and nothing is done. A user task asks someone."))

    def _of_the_file(self) -> Iterator[tuple[str, str]]:
        """Pass on what the reader and the ordinary checks have found."""
        for problem in self._definition.problems:
            yield problem.node, f"{self._said(problem)} {problem.advice}"
        warnings = validation.of_a_drawing(self._graph, warnings=True)
        for problem in (*self._draft.from_a_file.warnings, *warnings):
            is_for_developers = re.search(r"\w=|handler|signal|Python", problem.advice)
            advice = "" if is_for_developers else problem.advice
            yield problem.node, Warn(f"{self._said(problem)} {advice}".strip())
        errors, doubts = table_findings(self._reader)
        yield from ((one.node, f"{self._said(one)} {one.advice}") for one in errors)
        yield from ((one.node, Warn(self._said(one))) for one in doubts)
        upload = self._setting.blueprint.upload
        assert upload
        for id, name in processes_in(upload.diagram).items():
            if id != upload.process:
                yield START, Warn(_("The file’s process “%s” is no part of this.") % (name or id))
        for name, text in upload.decisions.items():
            said = " ".join(_text_of(xml.parse(text.encode(), {})))
            if re.search(r"\bfacts\.\w", said):
                yield START, _("%s reads a fact. Copy it to a variable before the table.") % name
            for field in sorted(self._private_in(said)):
                names = {"file": name, "field": field}
                yield START, _("%(file)s uses “%(field)s”, which is private.") % names

    def _of_the_forms(self) -> Iterator[tuple[str, str]]:
        """Refuse a form that could show a private variable. It has them all at hand."""
        for use in self._reader.forms:
            if not use.node or (use.node, "form") not in self._draft.bindings:
                continue
            texts = list(_text_of(use.element))
            source = use.embedded or self._built.reading.forms.content_of(use.reference)
            with suppress(Unreadable):
                texts += _texts_in(parse_json(source))
            evaluated = " ".join(found for text in texts for found in _EVALUATED.findall(text))
            fields = forms.fields_of(getattr(self._shape.nodes.get(use.node), "form", None))
            own = {field.path for field in fields} - set(self._toolbox._facts.private)
            shown = self._private_in(" ".join(texts)) - own
            shown |= set(filter(is_secret, re.findall(r"\w+", evaluated))) - own
            if re.search(r"\b(this|parent)\b(?!\.(?!this|parent)\w)", evaluated):
                shown |= self._private - own  # It has the variables as a whole.
            for name in sorted(shown):
                yield (
                    use.node,
                    _("“%s” is private. It can be tested, but not copied or shown.") % name,
                )

    def _private_in(self, text: str) -> set[str]:
        return self._private & set(re.findall(r"\w+", text))

    def _of_the_gaps(self) -> Iterator[tuple[str, str]]:
        """Report the code that the file asks for, but for the steps that an author binds."""
        gaps = self._draft.from_a_file.gaps
        needed = (
            set()
            if self._definition.problems
            else set(functions.needed(self._graph.document.dump()))
        )
        for id, role in sorted(needed | gaps.keys()):
            gap = gaps.get((id, role))
            node = self._shape.nodes.get(id or START)
            is_missing = (id, role) in needed and (id, role) not in self._draft.bindings
            if role == "run" and isinstance(node, parts.Step):
                continue
            if role == "form" and gap and not is_missing:
                yield from ((id, text) for text in self._form_gap(node, gap))
            elif role.partition(":")[0] in _PEOPLE and is_missing:
                yield id, _("Code decides who does this in the file. Choose who does it here.")
            elif is_missing or (gap and role == "run" and self._graph.nodes[id].kind == "step"):
                cause = self._said(gap.problem) if gap else ""
                yield (
                    id,
                    _("A design runs no code of a file’s. Remove it in the modeller. %s") % cause,
                )
            elif gap and gap.urgency is Urgency.OFFERED:
                yield id, Warn(_("Its message has no key, so the oldest request gets it."))
            elif gap and gap.urgency is Urgency.EXPECTED:
                yield id, Warn(self._said(gap.problem))
        if self._reader.starters == []:
            yield (
                START,
                Warn(_("The file names who may start it in a way that does not apply here.")),
            )

    def _form_gap(self, node: Node | None, gap: graph_problems.Gap) -> Iterator[str]:
        """Report a form of the file's that does not apply, unless the author has built another."""
        if isinstance(node, parts.Start) and node.form:
            return
        # A start form that could not be offered anyway is no loss. Any other is, even a web page.
        is_not_offered = isinstance(node, parts.Start) and (
            self._toolbox._facts.subject or "not offered" in gap.problem.message
        )
        if is_not_offered and gap.urgency is not Urgency.FAULTY:
            yield Warn(self._said(gap.problem))
        else:
            advice = _("Upload the form, or add the questions here.")
            yield f"{self._said(gap.problem)} {advice}"

    def _of(self, node: specs.NodeSpec) -> Iterator[str]:
        """Check that one of the graph's nodes keeps within what an author may do."""
        raw = self._built.as_read.get(node.id, {})
        allowed = _ALLOWED.get(str(raw.get("kind")))
        beyond = sorted(raw.keys() - _EVERY_KIND - set((allowed or "").split()))
        if beyond or allowed is None:
            yield (
                _("It has the option “%s”, which a design cannot have.")
                % (beyond or [node.kind])[0]
            )
        # The rules for these kinds look at the blueprint's node.
        outlined = getattr(self._shape.nodes.get(node.id), "kind", "")
        if {"call": "call", "task": "task", "notify": "notice"}.get(
            node.kind, outlined
        ) != outlined:
            yield _("Only a start event can stand for a start.")
        if message := getattr(node, "message", None):
            yield from message_problems(message)
            if isinstance(node, specs.StartSpec) and self._toolbox.name == BUILT_IN:
                yield _("Only a design with one of the site’s toolboxes can begin on a message.")
        if isinstance(node, specs.CallSpec) and node.chooses:
            yield _("It works out which workflow to run. Name the workflow in the modeller.")
        if isinstance(node, specs.TaskSpec):
            yield from self._named_by_the_file(node)
        yield from self._repetition(node)
        if type(node) in specs.KnownSpec.__args__:
            for option, value in node.model_dump(mode="json", exclude_defaults=True).items():
                if option in _SHOWN or option == "holds":
                    for text in _texts_in(value):
                        yield from self._facts(text, is_shown=option != "holds")

    def _named_by_the_file(self, task: specs.TaskSpec) -> Iterator[str]:
        """Check the people of a task for which the author has chosen none."""
        if getattr(self._shape.nodes.get(task.id), "people", None):
            return
        if isinstance(task.groups, Computed) and (
            self._toolbox._groups is not None or site_has_tenants()
        ):
            yield _("The file works out a group, which could be any. Choose who does this here.")
        users = task.users.expression if isinstance(task.users, Computed) else task.users
        if isinstance(users, tuple) and users:  # They are keys, which differ between sites.
            yield _("It names someone who has left, or who cannot be chosen here.")
        for given in (one for one in (task.assignee, users) if isinstance(one, str)):
            if (logins := _logins_in(given)) is None:
                if not people.can_list_members():
                    yield _("The site cannot tell whether the file’s person is in this tenant.")
                continue
            for login in logins:
                found = eligibility.users_named(alias(), [Person(login, False)])
                if not self._setting.directory.users_by_key(str(user.pk) for user in found):
                    text = _(
                        "The file names “%s”, who cannot be chosen here. Choose who does this."
                    )
                    yield text % login[:100]

    def _repetition(self, node: specs.NodeSpec) -> Iterator[str]:
        if each := getattr(node, "for_each", None):
            outer = (self._graph.nodes[id] for id in self._graph.around(node.id) if id != node.id)
            if any(getattr(scope, "for_each", None) for scope in outer):
                yield _("It repeats inside something that repeats, which could multiply.")
            count = re.fullmatch(r"(?:\w+: )?\s*(\d{1,20})\s*", str(each.over))
            if each.counted and count and int(count[1]) > MAX_ITEMS_OF_A_DESIGN:
                yield _("It can be repeated at most %d times.") % MAX_ITEMS_OF_A_DESIGN
        periods = (getattr(node, name, None) for name in ("every", "remind"))
        if any(period is not None and period < loops.SHORTEST_WAIT for period in periods):
            yield _("A timer can repeat at most once a minute.")
        if isinstance(node, specs.TimeoutSpec) and node.cycle and not node.interrupt:
            yield _("Give its timer a plain cycle of a minute or more, such as R3/PT1H.")

    def _facts(self, text: Any, *, is_shown: bool = False) -> Iterator[str]:
        """Check the facts that an expression reads. With `is_shown`, others may see its value."""
        if not isinstance(text, str):
            return
        code = without_texts(text)
        facts = self._definition.facts
        named = set(_FACTS.findall(code))
        for name in sorted(named - {"", *facts.declared}):
            yield _("It uses the field “%s”, which is not in this design.") % f"facts.{name}"
        for name in sorted(self._only_facts & set(re.findall(r"(?<![\w.])\w+", code))):
            yield Warn(_("“%(name)s” is no variable. Write facts.%(name)s.") % {"name": name})
        if not is_shown:
            return
        words = set(re.findall(r"\w+", text))
        # With `facts` as a whole, an expression could pick out any of them.
        hidden = {name for name in facts.declared if name in facts.private or is_secret(name)}
        hidden = hidden if "" in named else hidden & words
        hidden |= self._private & words | set(filter(is_secret, re.findall(r"\w+", code)))
        for name in sorted(hidden):
            yield _("“%s” is private. It can be tested, but not copied or shown.") % name

    @cached_property
    def _only_facts(self) -> set[str]:
        """The subject's facts that no form and no mapping of the file has as a variable."""
        facts = self._toolbox._facts
        set_here = {
            name for node in self._graph.nodes.values() for name in getattr(node, "values", ())
        }
        return set(filter(facts.path_of, facts.declared)) - set_here - self._fields.by_path.keys()

    @cached_property
    def _private(self) -> set[str]:
        """The names of the private facts and answers that are variables."""
        alike = self._fields.by_path.items()
        answers = {path for path, fields in alike if any(field.is_private for field in fields)}
        return answers | private_variables(self._toolbox._facts)

    def _of_the_paths(self) -> Iterator[tuple[str, str]]:
        for id in loops.without_a_wait(self._graph):
            yield id, _("This loop may never wait. Add a task or a wait of a minute or more to it.")
        found = _explore(self._graph)
        for id in found.stuck_joins:
            yield id, _("A request can wait here for ever, for a path that it has not taken.")
        if found.endless_loop:
            text = _("A request that comes here can never end. Give this loop a way out.")
            yield found.endless_loop.node, text
        if found.gave_up:
            yield START, Warn(_("It has too many paths to check that none can get stuck."))


@cached(LRUCache(32), key=lambda graph: graph.version, lock=Lock())
def _explore(graph: Graph) -> soundness.Findings:
    return soundness.explore(graph)


def _texts_in(value: Any) -> Iterator[str]:
    """Yield each text in some JSON data, but for the names in its objects."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from _texts_in(inner)


def _text_of(element: Element) -> Iterator[str]:
    """Yield what an element and its parts say, but for their labels and documentation."""
    for part in element.iter():
        if not part.tag.endswith(("documentation", "description")):
            yield part.text or ""
            yield from (value for name, value in part.items() if name != "label")


def _logins_in(expression: str) -> list[str] | None:
    """Return the logins that an expression lists as plain text, or None if it works them out."""
    try:
        text = json.loads(re.sub(r"^(feel|juel): ", "", expression))
    except (ValueError, RecursionError):
        return None
    listed = text if isinstance(text, list) else str(text).split(",")
    return [login for one in listed if (login := str(one).strip())]
