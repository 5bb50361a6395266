"""Creating designs, and saving their drafts. Every save is guarded on the draft's revision."""

import json
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from django.db import IntegrityError
from django.utils.translation import gettext as _

from orchestra.core.kernel.delta import Author
from orchestra.definition.catalogue import catalogue
from orchestra.designs import blueprint as parts
from orchestra.designs.blueprint import Blueprint
from orchestra.designs.setting import Setting
from orchestra.designs.shape import Shape
from orchestra.exceptions import Conflict, InvalidInput
from orchestra.models import Design
from orchestra.models.design import MAX_NAME, EarlierDraft
from orchestra.store import designs, locks
from orchestra.store.database import alias, transact

MAX_SIZE = 4 * 1024 * 1024  # Characters of a draft as it is stored.


class Stale(Conflict):
    """The draft has been changed since it was read."""

    def __init__(self) -> None:
        super().__init__(
            _("The draft was changed meanwhile, by someone else or in another window.")
        )


def check_name(name: str) -> None:
    if not designs.NAME.fullmatch(name):
        text = _("A design’s name has up to %d small letters, digits, hyphens and underscores.")
        raise InvalidInput(text % MAX_NAME)
    if catalogue.in_code(name):
        raise InvalidInput(_("The site’s code has a workflow named “%s”.") % name)


def begin(setting: Setting, who: Author) -> Design:
    """Store a new design. A tenant's that has a shared design's name is a copy of that design."""
    check_name(setting.name)
    using = alias()
    columns = {"name": setting.name, "tenant": setting.tenant, "toolbox": setting.toolbox.name}
    columns |= {"draft": _as_text(setting.blueprint), "draft_label": setting.blueprint.label}

    def insert() -> Design:
        locks.begin(using)
        # The site's code starts the shared design and its copies with the same subject.
        namesakes = Design.objects.using(using).filter(name=setting.name)
        namesakes = namesakes.filter(tenant="") if setting.tenant else namesakes
        if namesakes.exclude(toolbox=setting.toolbox.name).exists():
            raise Conflict(_("A design named “%s” has another toolbox.") % setting.name)
        return Design.objects.using(using).get(pk=designs.insert(using, columns, who))

    try:
        return transact(using, insert)
    except IntegrityError:
        raise Conflict(_("There is a design named “%s” already.") % setting.name) from None


def save(design: Design, blueprint: Blueprint, who: Author) -> None:
    """Replace the draft that `design` holds, and bring `design` up to date. Raises `Stale`."""
    text = _as_text(blueprint)
    if json.loads(text) == json.loads(design.draft):  # The order of a form's keys is no change.
        return

    def replace(using: str) -> None:
        _write(using, design, text, blueprint.label, who)
        designs.put_aside(using, design, is_undone=False)
        designs.drop_what_cannot_come_back(using, design)

    _in_a_transaction(replace)
    _note(design, text, blueprint.label)


def undo(design: Design, who: Author, *, redo: bool = False) -> None:
    """Bring back the draft from before the last edit, or with `redo` from before the last undo."""

    def swap(using: str) -> str:
        if designs.lock(using, design.pk).revision != design.revision:
            raise Stale
        if (text := designs.take_back(using, design, is_undone=redo)) is None:
            raise InvalidInput(
                _("There is nothing to redo.") if redo else _("There is nothing to undo.")
            )
        _write(using, design, text, parts.read(text).label, who)
        designs.put_aside(using, design, is_undone=not redo)
        return text

    text = transact(alias(), partial(swap, alias()))
    _note(design, text, parts.read(text).label)


class Undoable(NamedTuple):
    can_undo: bool
    can_redo: bool


def undoable(design: Design) -> Undoable:
    earlier = EarlierDraft.objects.using(alias()).filter(design=design.pk)
    kinds = set(earlier.values_list("is_undone", flat=True))
    return Undoable(can_undo=False in kinds, can_redo=True in kinds)


def discard(design: Design) -> None:
    """Delete a design that was never published."""

    def erase(using: str) -> None:
        if designs.lock(using, design.pk).release_id:
            raise Conflict(_("A design that has been published cannot be deleted. Retire it."))
        designs.erase(using, design)

    _in_a_transaction(erase)


def _in_a_transaction(work: Callable[[str], None]) -> None:
    transact(alias(), partial(work, alias()))


def _as_text(blueprint: Blueprint) -> str:
    Shape(blueprint).check()
    if len(text := blueprint.as_text()) > MAX_SIZE:
        raise InvalidInput(_("The design is larger than the limit of 4 MiB."))
    parts.read(text)  # What is stored must open again.
    return text


def _write(using: str, design: Design, text: str, label: str, who: Author) -> None:
    if not designs.replace_draft(using, design, text, label, who):
        raise Stale


def _note(design: Design, text: str, label: str) -> None:
    design.draft, design.draft_label = text, label
    design.revision += 1
