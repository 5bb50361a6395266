"""What one blueprint changes of another, in words."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

from django.utils.translation import gettext as _
from django.utils.translation import pgettext

from orchestra.designs import blueprint as parts
from orchestra.designs import forms
from orchestra.designs.blueprint import START, Exit, Node
from orchestra.designs.setting import Setting
from orchestra.designs.tables import changes as table_changes
from orchestra.designs.tables.cells import Cells
from orchestra.designs.wording import Wording, name_of_node
from orchestra.words import labelled

_UNNAMED = (parts.Merge, parts.Join)
_PLACE = {"label", "exits", "branch", "timeout"}  # What a node's flows or its name tell of.


class Change(NamedTuple):
    node: str
    kind: Literal["added", "removed", "changed"]
    text: str


def between(old: Setting, new: Setting) -> list[Change]:
    """List the changes in the order of the new blueprint's nodes, and then the removals."""
    return list(_Comparison(old, new).changes())


class _Comparison:
    def __init__(self, old: Setting, new: Setting) -> None:
        self._old, self._new = old, new
        self._old_words, self._new_words = Wording(old), Wording(new)
        self._was, self._now = old.shape.nodes, new.shape.nodes

    def changes(self) -> Iterator[Change]:
        if (was := self._old.blueprint.label) != (now := self._new.blueprint.label):
            text = _("The design “%(old)s” is renamed “%(new)s”.") % {"old": was, "new": now}
            yield Change(START, "changed", text)
        yield from (Change(START, "changed", text) for text in self._of_the_files())
        for node in self._new.shape.in_order:
            if node.id not in self._was:
                if not isinstance(node, _UNNAMED):
                    yield Change(node.id, "added", self._addition(node))
            else:
                for text in self._of_node(self._was[node.id], node):
                    yield Change(node.id, "changed", text)
        for node in self._old.shape.in_order:
            if node.id not in self._now and not isinstance(node, _UNNAMED):
                yield Change(node.id, "removed", _("“%s” is removed.") % name_of_node(node))

    def _of_the_files(self) -> Iterator[str]:
        was, now = self._old.blueprint.upload, self._new.blueprint.upload
        if was and now:
            if (was.diagram, was.process) != (now.diagram, now.process):
                yield _("The BPMN file is changed.")
            before, after = was.decisions | was.forms, now.decisions | now.forms
            for name in after | before:
                if name not in before:
                    yield _("The file “%s” is added.") % name
                elif name not in after:
                    yield _("The file “%s” is removed.") % name
                elif before[name] != after[name]:
                    yield _("The file “%s” is changed.") % name
        elif was or now:
            yield _("It now comes from a BPMN file.") if now else _("It no longer has a BPMN file.")

    def _addition(self, node: Node) -> str:
        """Say where a node is added, going by the first flow that leads to it."""
        shape = self._new.shape
        names = {"new": name_of_node(node)}
        flows = sorted(shape.incoming[node.id], key=lambda flow: shape.position[flow.source])
        if not flows:
            return _("“%(new)s” is added.") % names
        source = self._now[flows[0].source]
        exit = source.exit(flows[0].exit)
        assert exit
        if isinstance(source, parts.Start):
            return _("“%(new)s” is added at the start.") % names
        if isinstance(source, parts.Merge):
            return _("“%(new)s” is added where the paths meet.") % names
        names["old"] = name_of_node(self._now[getattr(source, "of", source.id)])
        if exit.sort == "branch":
            return _("“%(new)s” is added as a branch of “%(old)s”.") % names
        if exit.name in ("next", "on:approve"):
            return _("“%(new)s” is added after “%(old)s”.") % names
        names["when"] = self._new_words.of_exit(source, exit)
        return _("“%(new)s” is added after “%(old)s”, on the path “%(when)s”.") % names

    def _of_node(self, was: Node, now: Node) -> Iterator[str]:
        name = name_of_node(now)
        if was.label != now.label:
            yield _("“%(old)s” is renamed “%(new)s”.") % {"old": name_of_node(was), "new": name}
        details = [*self._settings(was, now), *self._forms(was, now)]
        if isinstance(now, parts.Table):
            details += table_changes.between(Cells(self._old, was), Cells(self._new, now))
        old, new = self._old.blueprint.upload, self._new.blueprint.upload
        if old and new and old.details.get(was.id) != new.details.get(now.id):
            details.append(_("What the files say of it is changed."))
        if not details and was.model_dump(exclude=_PLACE) != now.model_dump(exclude=_PLACE):
            details.append(_("Its settings are changed."))  # No change may go untold.
        for detail in (*details, *self._flows(was, now)):
            yield labelled(name, detail)

    def _settings(self, was: Node, now: Node) -> Iterator[str]:
        before, after = self._old_words.settings_of(was), self._new_words.settings_of(now)
        for heading in after | before:
            words = {"what": heading, "old": before.get(heading), "new": after.get(heading)}
            if not words["old"]:
                yield _("“%(what)s” is set to “%(new)s”.") % words
            elif not words["new"]:
                yield _("“%(what)s” was “%(old)s”, and is no longer set.") % words
            elif words["old"] != words["new"]:
                yield _("“%(what)s” changes from “%(old)s” to “%(new)s”.") % words

    def _forms(self, was: Node, now: Node) -> Iterator[str]:
        old_form, new_form = getattr(was, "form", None), getattr(now, "form", None)
        if old_form == new_form:
            return
        before, after = ({f.path: f for f in forms.fields_of(one)} for one in (old_form, new_form))
        told = [_("The question “%s” is added.") % after[k].label for k in after if k not in before]
        told += [
            _("The question “%s” is removed.") % f.label
            for k, f in before.items()
            if k not in after
        ]
        for key in (key for key in after if key in before):
            if forms.component_of(old_form, key) != forms.component_of(new_form, key):
                told.append(_("The question “%s” is changed.") % after[key].label)
        yield from told or [_("Its form is rearranged.")]

    def _flows(self, was: Node, now: Node) -> Iterator[str]:
        for exit in now.exits:
            when = self._new_words.of_exit(now, exit)
            to = self._new_words.of_target(self._now[exit.to])
            if (old := was.exit(exit.name)) is None:
                if exit.sort != "branch":
                    yield _("The path “%(when)s” is added, to “%(to)s”.") % {
                        "when": when or pgettext("path", "Next"),
                        "to": to,
                    }
                continue
            texts = {"old": self._when(self._old_words, was, old)}
            texts["new"] = self._when(self._new_words, now, exit)
            if texts["old"] != texts["new"]:
                yield _("The path “%(old)s” becomes “%(new)s”.") % texts
            elif old.condition != exit.condition:  # Two fields or options may have one label.
                yield _("The condition of the path “%s” is changed.") % when
            if self._first_shared(self._old, old) != self._first_shared(self._new, exit):
                text = _("The path “%(when)s” now leads to “%(to)s”.")
                yield text % {"when": when, "to": to} if when else _("It now leads to “%s”.") % to
        for exit in was.exits:
            if not now.exit(exit.name) and exit.sort not in ("next", "branch"):
                yield _("The path “%s” is removed.") % self._old_words.of_exit(was, exit)
        for sort in ("way", "on", "branch"):
            old_order, new_order = ([e.name for e in node.exits_of(sort)] for node in (was, now))
            kept = set(old_order) & set(new_order)
            if [n for n in old_order if n in kept] != [n for n in new_order if n in kept]:
                tried = _("Its conditions are tried in another order.")
                yield tried if sort == "way" else _("Its paths are shown in another order.")
        if len(was.exits_of("branch")) != (count := len(now.exits_of("branch"))):
            yield _("It now has %d branches.") % count

    def _when(self, words: Wording, node: Node, exit: Exit) -> str:
        """Say when a flow is taken. A way's label must not hide a change of its condition."""
        if exit.sort == "way" and exit.label:
            return f"{exit.label} ({words.of_condition(node, exit)})"
        return words.of_exit(node, exit)

    def _first_shared(self, setting: Setting, exit: Exit) -> str:
        """Follow a flow past the nodes that only one side has, which are told of by themselves."""
        id = exit.to
        passed = set()
        while (id not in self._was or id not in self._now) and id not in passed:
            passed.add(id)
            node = setting.shape.nodes[id]
            if not node.exits:
                break
            id = (node.exit("otherwise") or node.exits[0]).to
        return id
