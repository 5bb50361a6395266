"""What has happened in a trial, in an author's words, and the path that it took."""

from collections import Counter
from collections.abc import Sequence
from pathlib import PurePosixPath
from typing import NamedTuple

from django.utils.text import capfirst
from django.utils.translation import gettext as _

from orchestra.core.diagram import Marks
from orchestra.core.kernel.delta import Delta, Event
from orchestra.core.kernel.vocabulary import EventKind, IncidentKind
from orchestra.core.values.masking import masked
from orchestra.designs import blueprint as parts
from orchestra.designs.assembly import origin_of
from orchestra.designs.building import assemble
from orchestra.designs.people import NobodyFound
from orchestra.designs.values import Field
from orchestra.designs.wording import Wording, name_of_node
from orchestra.engine.facts.descriptions import fill_in
from orchestra.engine.trials.player import Player
from orchestra.reading.narration import answers, decisions, people
from orchestra.store import news
from orchestra.words import in_words, labelled, listed, quoted

MAX_LINES = 200
MAX_NAMES = 8


class Line(NamedTuple):
    text: str
    tone: str = ""
    details: Sequence[str] = ()


def marks_of(player: Player) -> Marks:
    """Return the path of a trial, by the nodes and flows of the graph that runs."""
    visited = set()
    for event in (event for delta in player.deltas for event in delta.events):
        if event.kind is EventKind.NODE_ENTERED and event.instance.id == player.root_id:
            visited |= {event.node, event.data["flow"]}
    live = Counter([*player.waiting, *player.stopped])
    return Marks(visited=visited, live=live, stopped=Counter(player.stopped))


def story_of(player: Player) -> list[Line]:
    """Return the latest lines of a trial's story, oldest first."""
    narrator = _Narrator(player)
    lines = []
    for delta in player.deltas:
        for event in (one for one in delta.events if one.instance.id == player.root_id):
            tell = getattr(narrator, f"_{event.kind}", None)
            if line := tell and tell(event, delta):
                lines.append(line)
    return lines[-MAX_LINES:]


def names_of(keys: Sequence[str], groups: Sequence[str], last_word: str) -> str:
    """List some users and groups by name."""
    names = sorted(people.names_by_key(keys[:MAX_NAMES]).values())
    if len(keys) > MAX_NAMES:
        names.append(_("%d more") % (len(keys) - MAX_NAMES))
    return listed([*names, *(str(capfirst(group)) for group in groups)], last_word) or _("nobody")


class _Narrator:
    """Has a method `_<kind>` for each kind of event that the story tells of."""

    def __init__(self, player: Player) -> None:
        setting = player.setting
        self._player = player
        self._nodes = setting.shape.nodes
        self._words = Wording(setting)
        self._exits = assemble(setting.name, setting.blueprint, setting.toolbox).flows

    def _started(self, event: Event, delta: Delta) -> Line:
        text = _("%s made the request") % self._who(event) if event.by.name else _("Started")
        subject = self._player.subject
        about = [labelled(capfirst(subject._meta.verbose_name), subject)] if subject else []
        return Line(text, details=[*about, *self._answers(event)])

    def _node_entered(self, event: Event, delta: Delta) -> Line | None:
        """Say which path a choice has taken."""
        flow = self._exits.get(event.data["flow"])
        if flow and isinstance(choice := self._nodes[flow.source], parts.Choice):
            exit = next(exit for exit in choice.exits if exit.name == flow.exit)
            words = {"what": name_of_node(choice), "path": self._words.of_exit(choice, exit)}
            return Line(_("“%(what)s” took the path “%(path)s”") % words)
        return None

    def _task_opened(self, event: Event, delta: Delta) -> Line:
        change = delta.tasks[event.data["task"]]
        who = _("anyone")
        if assignee := change.fields.get("assignee_id"):
            who = names_of([str(assignee)], (), "")
        elif (offer := change.candidates) and not offer.anyone:
            named = [key for key in offer.users if key not in offer.exclude]
            who = names_of(named, offer.groups, _("or"))
        return self._say(event, _("“%(what)s” went to %(who)s"), who=who)

    def _task_completed(self, event: Event, delta: Delta) -> Line:
        outcome = event.data.get("outcome")
        what = quoted(self._name(event))
        text = people.decision(self._who(event), outcome, what, people.label_in(event))  # type: ignore[arg-type]
        return Line(text, people.tone_of(outcome), self._answers(event))

    def _task_reminded(self, event: Event, delta: Delta) -> Line:
        return self._say(event, _("A reminder of “%(what)s” would go out"))

    def _node_withdrawn(self, event: Event, delta: Delta) -> Line | None:
        if event.node in self._nodes and isinstance(self._nodes[event.node], parts.Waiting):
            return self._say(event, _("“%(what)s” was withdrawn"))
        return None

    def _step_completed(self, event: Event, delta: Delta) -> Line:
        line = self._say(event, _("“%(what)s” was done"), "done")
        details = [decisions.summary_of(event.data)]
        variables = masked(event.instance.variables)  # As they were at the end of that turn.
        for path, alike in self._player.setting.fields.by_path.items():
            for field in (one for one in alike if one.set_by == event.node):
                if words := self._value_in_words(field, variables.get(path)):
                    details.append(labelled(field.label, words))
        return line._replace(details=list(filter(None, details)))

    def _value_in_words(self, field: Field, value: object) -> str:
        if field.type == "person" and (names := people.names_by_key([value])):
            return names[str(value)]
        return in_words(value, dict(field.choices))

    def _step_failed(self, event: Event, delta: Delta) -> Line:
        return self._say(event, _("“%(what)s” failed"), "stopped")

    def _error_caught(self, event: Event, delta: Delta) -> Line | None:
        if event.data["code"].startswith(":"):  # A flow has left parallel branches.
            return None
        return self._say(event, _("“%(what)s” took its path for an error"), "stopped")

    def _child_started(self, event: Event, delta: Delta) -> Line:
        called = self._player.called[event.data["child"]]
        return self._say(event, _("“%(what)s” would start “%(called)s”"), called=str(called.label))

    def _notified(self, event: Event, delta: Delta) -> Line:
        notification = next(one for one in delta.notifications if one.event is event)
        said = news.snapshot(notification)
        who = names_of(notification.to, (), _("and"))
        line = self._say(event, _("A notice would go to %(who)s"), who=who)
        filled = fill_in(said["text"], said["variables"], self._player.definition)
        return line._replace(details=[filled.text])

    def _message_sent(self, event: Event, delta: Delta) -> Line:
        return Line(_("The message “%s” would be sent") % event.data["name"])

    def _message_received(self, event: Event, delta: Delta) -> Line:
        return Line(_("The message “%s” arrived") % event.data["name"])

    def _timer_fired(self, event: Event, delta: Delta) -> Line:
        when = in_words(delta.at)
        if event.node in self._nodes:
            return self._say(event, _("“%(what)s” was over on %(when)s"), when=when)
        return self._say(event, _("“%(what)s” ran out of time on %(when)s"), "stopped", when=when)

    def _incident_opened(self, event: Event, delta: Delta) -> Line:
        kind = delta.incidents[event.data["incident"]].fields["kind"]
        if isinstance(event.error, NobodyFound):
            kind = IncidentKind.NO_CANDIDATES
        uncaught = _("It has no path for an error.")
        causes = {
            IncidentKind.NO_CANDIDATES: _("There is nobody to give it to. Check its people."),
            IncidentKind.UNCAUGHT_ERROR: uncaught,
            IncidentKind.CHILD_FAILED: uncaught,
            IncidentKind.STEP_FAILED: _("An operator would have to try it again, or skip it."),
            IncidentKind.DEAD_END: _("None of its paths applies."),
            IncidentKind.STUCK_JOIN: _("It waits for a branch that can no longer come."),
            IncidentKind.ENDLESS_LOOP: _("It goes round without end."),
            IncidentKind.DEPLOYMENT: _("It needs something that the site does not have now."),
        }
        details = [causes.get(kind, _("A value that it needs is missing or of the wrong kind."))]
        # What the site's own code has raised is for its developers to read.
        is_the_sites = event.error and not self._player.is_a_table(event.node)
        if (kind not in causes or self._player.is_a_table(event.node)) and not is_the_sites:
            details.append(event.data["message"].removeprefix("Fatal: "))
        line = self._say(event, _("The request is stuck at “%(what)s”"), "stopped")
        return line._replace(details=details)

    def _finished(self, event: Event, delta: Delta) -> Line:
        return Line(str(capfirst(self._player.ending.in_words(self._player.setting))), "over")

    def _say(self, event: Event, sentence: str, tone: str = "", **words: str) -> Line:
        return Line(sentence % (words | {"what": self._name(event)}), tone)

    def _name(self, event: Event) -> str:
        node = self._nodes.get(origin_of(event.node))
        return name_of_node(node) if node else event.node

    def _who(self, event: Event) -> str:
        return names_of([str(event.by.key)], (), "") if event.by.key is not None else _("Someone")

    def _answers(self, event: Event) -> list[str]:
        """Word the answers of a form. What they replaced, which may be private, is left out."""
        lines = []
        for stored in event.data.get("answers") or ():
            answer = answers.worded(stored)
            files = ", ".join(PurePosixPath(file["name"]).name for file in stored.get("files", ()))
            lines.append(labelled(answer.label, files or answer.value))
        return lines
