"""Saved trials, which are run before their design is published."""

from collections.abc import Collection
from typing import NamedTuple

from django.utils.translation import gettext as _

from orchestra.core.values import UNSTORABLE_TEXT
from orchestra.designs.setting import Setting
from orchestra.engine.trials.player import REFUSALS, playing, reason_for
from orchestra.engine.trials.prompts import Ending
from orchestra.engine.trials.script import Script
from orchestra.exceptions import Conflict, InvalidInput
from orchestra.models import Design
from orchestra.models.design import Trial
from orchestra.store import designs, trials
from orchestra.store.database import alias, transact

MAX_TRIALS = 30
MAX_NAME = 200


class Verdict(NamedTuple):
    trial: Trial
    problem: str  # Blank if the trial ends where it must.


def save(design: Design, name: str, script: Script) -> None:
    """Save a trial, in place of any that has this name."""
    name = " ".join(name.split())
    if not 0 < len(name) <= MAX_NAME or UNSTORABLE_TEXT.search(name):
        raise InvalidInput(_("Give the trial a name of at most %d characters.") % MAX_NAME)
    script.check_size()
    using = alias()

    def lock_and_save() -> None:
        designs.lock(using, design.pk)
        ids = dict(trials.of(using, design).values_list("name", "pk"))
        if name in ids:
            trials.erase(using, design, ids[name])
        elif len(ids) >= MAX_TRIALS:
            raise InvalidInput(_("A design has at most %d saved trials. Delete one.") % MAX_TRIALS)
        trials.insert(using, design, name, script.as_text())

    transact(using, lock_and_save)


def run_all(design: Design, setting: Setting) -> list[Verdict]:
    """Run a design's saved trials on a draft that has no errors."""
    return [Verdict(trial, _problem_of(trial, setting)) for trial in trials.of(alias(), design)]


def acknowledged(failed: list[Verdict], despite: bool | Collection[str]) -> list[str]:
    """Return the names of the failed trials, or raise `Conflict` if `despite` leaves any out."""
    names = [verdict.trial.name for verdict in failed]
    if despite is not True:
        given = [despite] if isinstance(despite, str) else despite or ()
        lines = [f"{trial.name}: {problem}" for trial, problem in failed if trial.name not in given]
        if lines:
            text = _("Put these saved trials right, or acknowledge them, before publishing.")
            raise Conflict("\n".join([text, *lines]))
    return names


def _problem_of(trial: Trial, setting: Setting) -> str:
    with playing(setting) as player:
        try:
            script = Script.read(trial.script)
            player.start(script)
            for move in script.moves:
                player.play(move)
        except REFUSALS as refusal:
            return _("It can no longer be replayed. %s") % reason_for(refusal)
        return difference(setting, Ending.read(script.must_end), player.ending)


def difference(setting: Setting, expected: Ending, actual: Ending) -> str:
    """Say how a trial's ending differs from the one that it must have, or return ""."""
    if expected == actual:
        return ""
    endings = {"expected": expected.in_words(setting), "actual": actual.in_words(setting)}
    return _("The request should be %(expected)s, but is %(actual)s.") % endings
