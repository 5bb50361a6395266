"""Trying a draft: it runs as a request would, and leaves no trace."""

import json
import logging
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from typing import TypedDict

import pytest
from django import forms
from django.apps import apps
from django.contrib.contenttypes.models import ContentType
from django.core.exceptions import ValidationError
from django.core.management import CommandError, call_command
from django.db import connections
from django.db.models import signals as model_signals
from django.db.utils import ConnectionHandler
from django.utils import timezone

from orchestra import Toolbox, engine, signals
from orchestra.definition.catalogue import catalogue
from orchestra.designs import edits, files
from orchestra.designs.blueprint import Condition, People, Time
from orchestra.designs.shape import Flow
from orchestra.engine.trials import saved
from orchestra.engine.trials.player import playing
from orchestra.engine.trials.prompts import people_of
from orchestra.engine.trials.script import CRASH, ERROR, MAX_MOVES, Answers, Move, Script
from orchestra.exceptions import Conflict, InvalidInput
from orchestra.models import Release
from orchestra.models.design import Trial
from orchestra.models.version import nodes_of
from orchestra.reading.narration.trials import story_of
from tests.database import connection, on_commit
from tests.designs.helpers import MANAGERS, Sketch, ending, form, only, question, when
from tests.designs.test_tables import LEVELS, with_table
from tests.factories import UserFactory
from tests.testapp.models import Contract, LedgerEntry, Note, Permit

pytestmark = pytest.mark.django_db


def answers(files=None, **data):
    return Answers(data={name: [str(value)] for name, value in data.items()}, files=files or {})


def script_of(user=None, *moves, **options):
    options.setdefault("at", timezone.now())
    return Script(language="en", requester=str(user.pk) if user else "", moves=moves, **options)


def move(kind, node, outcome="", by=None, position=0, **data):
    given = answers(**{f"result-{n}" if kind != "task" else n: v for n, v in data.items()})
    by = str(by.pk) if by else ""
    return Move(kind=kind, node=node, outcome=outcome, by=by, position=position, answers=given)


def told(sketch, script):
    """Play a script, and give the lines of its story."""
    with playing(sketch.setting) as player:
        player.start(script)
        for one in script.moves:
            player.play(one)
        return [text for line in story_of(player) for text in (line.text, *line.details)]


def every_row():
    models = apps.get_models(include_auto_created=True)
    return {model: list(model._base_manager.order_by("pk").values()) for model in models}


class Scored(TypedDict):
    score: int


@pytest.fixture
def ran():
    return []


@pytest.fixture
def tools(ran):
    class ContractForm(forms.ModelForm):
        discount = forms.IntegerField(required=False)

        class Meta:
            model = Contract
            fields = ["amount", "pdf", "tags"]

        def save(self):
            on_commit(lambda: ran.append("commit hook"))
            Note.objects.create(text="Saved beside it")
            self.instance.risk = 7
            return super().save()

    tools = Toolbox("tools", start_form=ContractForm, facts=["amount", "risk"], calls=["check"])

    @tools.step
    def score(ctx) -> Scored:
        ran.append("inline step")

    @tools.step(background=True)
    def archive(ctx) -> None:
        ran.append("background step")

    return tools


@pytest.fixture
def receivers(ran):
    def receive(signal, **arguments):
        ran.append(arguments["sender"])

    watched = [model_signals.pre_save, model_signals.post_save, model_signals.m2m_changed]
    watched += [signals.task_opened, signals.task_closed, signals.instance_finished]
    for signal in watched:
        signal.connect(receive)
    yield
    for signal in watched:
        signal.disconnect(receive)


@pytest.mark.django_db(transaction=True)
def test_a_trial_of_every_kind_of_node_leaves_no_trace(
    tools, ran, receivers, heard, user, manager, settings, caplog, monkeypatch
):
    Sketch("check").add("approval", people=MANAGERS).publish()
    Sketch("listener").add("receive", message="paid").publish()
    engine.start("listener")
    sketch = Sketch(toolbox=tools).add("step", "score", tool="score")
    sketch.add("task", people=MANAGERS, form=form(question("scan", "filepicker")))
    sketch.add("step", "archive", tool="archive").add("call", workflow="check")
    sketch.add("timer").add("receive", message="paid")
    sketch.add("notice", people=MANAGERS, text="Score ${score}, risk ${facts.risk}.").save()
    tag = Note.objects.create(text="Tag")
    script = script_of(
        user,
        move("step", "score", score=9),
        Move(kind="task", node="task", answers=answers({"scan": ["scan.png"]})),
        move("step", "archive"),
        move("call", "call", "end_1"),
        move("timer", "timer"),
        move("message", "receive"),
        answers=answers({"pdf": ["terms.pdf"]}, amount=5, tags=tag.pk),
    )
    monkeypatch.setattr("orchestra.engine.wake.workers", lambda due: ran.append("wake-up"))
    before = every_row()
    ran.clear()
    caplog.clear()
    with caplog.at_level(logging.DEBUG, "orchestra"):
        story = told(sketch, script)
    assert story[-2:] == ["Score 9, risk 7.", "Finished at “Done”"]
    assert {"Pdf: terms.pdf", "Scan: scan.png", "Score: 9"} <= set(story)
    assert every_row() == before
    assert ran == []
    assert list(heard) == []
    assert caplog.records == []
    assert not settings.MEDIA_ROOT.exists()
    assert catalogue.designs._lent == {}
    assert nodes_of.cache_info().currsize == 0
    Note.objects.create(text="Afterwards")
    assert ran == [Note, Note]


def test_a_real_subject_is_given_the_answers_that_its_form_adds(tools, user):
    key = str(Contract.objects.create(amount=5).pk)
    sketch = Sketch(toolbox=tools).add("notice", people=only(user))
    sketch.change("notice", text="${facts.amount > 9} ${discount}")
    assert "No 2" in told(
        sketch, script_of(user, subject=key, answers=answers(amount=99, discount=2))
    )


def test_a_real_subject_that_is_corrected_in_a_trial_is_unchanged(tools, user):
    contract = Contract.objects.create(amount=5)
    sketch = Sketch(toolbox=tools).add("task", corrects=True, people=People(requester=True))
    sketch.add("choice").test("choice", when("facts.amount", "number", "above", "100"))
    sketch.add("end", "large", on=("choice", "way:1"))
    script = script_of(user, move("task", "task", amount=500), subject=str(contract.pk))
    before = every_row()
    assert told(sketch, script)[-1] == "Finished at “Large”"
    assert every_row() == before


@pytest.mark.django_db(transaction=True)
def test_a_real_request_and_a_publish_go_on_while_a_trial_of_their_subject_is_open(user, manager):
    if connection.vendor == "sqlite":
        pytest.skip("SQLite has one writer.")
    tools = Toolbox("permits", subject=Permit, facts=["text"])
    sketch = Sketch(toolbox=tools).add("approval", people=MANAGERS, stage="review")
    sketch.publish()
    permit = Permit.objects.create()
    real = engine.start("leave", subject=permit)
    design = sketch.change("approval", label="Renamed").save()

    def meanwhile():
        try:
            engine.complete(real.tasks.get(), "approve", by=manager)
            engine.publish(design)
        finally:
            connections.close_all()

    with ThreadPoolExecutor(1) as threads, playing(sketch.setting) as player:
        player.start(script_of(user, subject=str(permit.pk)))
        player.play(move("task", "approval", "reject"))
        threads.submit(meanwhile).result(timeout=20)
    assert ending(real) == "Done"
    assert Release.objects.count() == 2


class LedgerElsewhere:
    def db_for_write(self, model, **hints):
        return "elsewhere" if model is LedgerEntry else None

    db_for_read = db_for_write


def test_a_subject_in_another_database_is_rolled_back_there(user, settings, tmp_path, request):
    class EntryForm(forms.ModelForm):
        class Meta:
            model = LedgerEntry
            fields = ["text"]

    sqlite = {"ENGINE": "django.db.backends.sqlite3", "NAME": tmp_path / "ledger"}
    handler = ConnectionHandler({"default": {}, "elsewhere": sqlite})
    other = connections["elsewhere"] = handler["elsewhere"]
    request.addfinalizer(lambda: (other.close(), connections.__delitem__("elsewhere")))
    with other.schema_editor() as editor:
        editor.create_model(LedgerEntry)
        editor.create_model(ContentType)
    settings.DATABASE_ROUTERS = [LedgerElsewhere(), *settings.DATABASE_ROUTERS]
    real = LedgerEntry.objects.create(text="Real")
    sketch = Sketch(toolbox=Toolbox("ledger", start_form=EntryForm))
    sketch.add("task", corrects=True, people=only(user))
    sketch.add("notice", people=only(user), text="It says ${facts.text}.")
    for start in ({"subject": str(real.pk)}, {"answers": answers(text="New")}):
        script = script_of(user, move("task", "task", text="Edited"), **start)
        assert "It says Edited." in told(sketch, script)
    assert list(LedgerEntry.objects.values_list("text", flat=True)) == ["Real"]


def test_each_task_is_answered_by_one_of_its_own_people(user, manager):
    other = UserFactory(groups=["managers"])
    sketch = Sketch().add("approval", "first", people=MANAGERS)
    sketch.add("approval", "second", people=MANAGERS, excluded=People(answerers=("first",)))
    with playing(sketch.setting) as player:
        player.start(script_of(user))
        player.play(move("task", "first", "approve", by=other))
        assert people_of(player.prompts[0].task, str(other.pk)) == [manager]


def test_each_approver_has_a_vote(user, manager):
    people = only(manager, UserFactory())
    sketch = Sketch().add("approval", people=people, need="all")
    with playing(sketch.setting) as player:
        player.start(script_of(user))
        assert len(player.prompts) == 2
        for _ in range(2):
            player.play(move("task", player.prompts[0].node, "approve"))
        assert player.ending.in_words(sketch.setting) == "finished at “Done”"


def test_a_refused_answer_changes_nothing_and_can_be_given_again(user, manager):
    asks = form(question("days", "number", validate={"required": True}))
    with playing(Sketch().add("task", people=MANAGERS, form=asks).setting) as player:
        player.start(script_of(user))
        with pytest.raises(ValidationError):
            player.play(move("task", "task"))
        player.play(move("task", "task", days=3))
        assert len(player.script.moves) == 1
        assert player.instance.variables["days"] == 3


@pytest.mark.parametrize("tool", ["score", "archive"])
def test_an_error_takes_its_path_and_a_breakdown_is_an_incident(tools, tool, user):
    sketch = Sketch(toolbox=tools).add("step", tool=tool)

    def ends_with(outcome):
        script = script_of(user, move("step", "step", outcome), answers=answers(amount=1))
        return told(sketch, script)[-1]

    assert ends_with(ERROR) == "It has no path for an error."
    sketch.edit(edits.set_side_exit, Flow("step", "error"), True, sketch.new_id)
    assert ends_with(ERROR) == "Finished at “Failed”"
    assert ends_with(CRASH) == "An operator would have to try it again, or skip it."


def test_a_call_ends_where_the_author_says_or_fails(manager, user):
    Sketch("check").add("approval", people=MANAGERS).publish()
    sketch = Sketch(toolbox=Toolbox("calls", calls=["check"])).add("call", workflow="check")
    [ended] = sketch.setting.fields.by_path["call"]
    rejected = next(value for value, label in ended.choices if label == "Rejected")
    sketch.add("choice").test("choice", when("call", "choice", "is", rejected))
    sketch.add("end", "refused", on=("choice", "way:1"))
    sketch.edit(edits.set_side_exit, Flow("call", "error"), True, sketch.new_id)
    assert told(sketch, script_of(user, move("call", "call", rejected)))[-1].endswith("“Refused”")
    assert told(sketch, script_of(user, move("call", "call", ERROR)))[-1].endswith("“Failed”")
    [done] = dict(ended.choices).keys() - {rejected}
    assert told(sketch, script_of(user, move("call", "call", done)))[-1].endswith("“Done”")


def test_letting_time_pass_fires_every_timer_that_is_due_sooner(user, manager):
    days = {"reminder": Time(amount=1, unit="days"), "timeout": Time(amount=3, unit="days")}
    sketch = Sketch().add("task", people=MANAGERS)
    sketch.edit(edits.set_timeout, "task", days["timeout"], sketch.new_id)
    story = told(sketch.change("task", **days), script_of(user, move("timer", "task.timeout")))
    assert story[2] == "A reminder of “Task” would go out"
    assert any(line.startswith("“Task” ran out of time") for line in story)
    assert story[-1].startswith("Finished")


def test_a_task_is_answered_for_each_row_in_any_order(user):
    rows = {
        "type": "dynamiclist",
        "path": "rows",
        "components": [question("to")],
        "allowAddRemove": True,
    }
    sketch = Sketch().ask(rows).add("task", people=only(user), each="rows")
    given = answers(**{"rows": "0,1", "rows.0.to": "Rome", "rows.1.to": "Oslo"})
    with playing(sketch.setting) as player:
        player.start(script_of(user, answers=given))
        player.play(move("task", "task", position=1))
        assert [prompt.task.item for prompt in player.prompts] == [{"to": "Rome"}]


def test_a_table_decides_by_itself_and_the_story_says_how(user):
    sketch = with_table(LEVELS, Sketch().ask(question("amount", "number")))
    assert told(sketch, script_of(user, answers=answers(amount=700)))[-2] == "Level: High"
    assert "No row of the table" in told(sketch, script_of(user))[-1]


def test_a_trial_is_replayed_as_on_its_own_day(user):
    sketch = Sketch().ask(question("day", "datetime")).add("choice")
    sketch.test("choice", when("day", "date", "future")).add("end", "ahead", on=("choice", "way:1"))
    at = timezone.now() - timedelta(days=30)
    script = script_of(user, at=at, answers=answers(day=at.date() + timedelta(days=5)))
    assert told(sketch, script)[-1] == "Finished at “Ahead”"


def test_a_task_that_nobody_would_get_is_explained(user):
    sketch = Sketch().add("task", people=only(user), excluded=People(requester=True))
    assert told(sketch, script_of(user))[-2:] == [
        "The request is stuck at “Task”",
        "There is nobody to give it to. Check its people.",
    ]


def test_a_trial_is_bounded(user, monkeypatch):
    with pytest.raises(InvalidInput, match="at most 100 answers"):
        Script.read(script_of(user, *[move("timer", "timer")] * (MAX_MOVES + 1)).as_text())
    with pytest.raises(InvalidInput, match="at most 200,000 characters"):
        Script.read(script_of(user, answers=answers(text="x" * 200_000)).as_text())
    monkeypatch.setattr("orchestra.engine.trials.player.MAX_TURNS", 10)
    sketch = Sketch().add("parallel").add("timer", "long", on=("parallel", "branch:1"))
    sketch.add(
        "timer", "short", on=("parallel", "branch:2"), duration=Time(amount=1, unit="minutes")
    )
    sketch.add("choice").test("choice", Condition(expression="true"))
    with pytest.raises(InvalidInput, match="More would happen"):
        told(sketch.send("choice", "way:1", "short"), script_of(user, move("timer", "long")))


@pytest.fixture
def tried(user, manager):
    """A design with a saved trial, in which an approval leads to the end "Done"."""
    sketch = Sketch().add("approval", people=MANAGERS)
    script = script_of(user, move("task", "approval", "approve"), must_end="end end_1")
    saved.save(sketch.save(), "Approved", script)
    return sketch


def test_a_trial_that_ends_where_it_must_does_not_hold_up_a_publish(tried):
    assert tried.publish().design.events.get().failed_trials == []


def test_a_trial_that_ends_elsewhere_must_be_acknowledged_by_its_name(tried):
    tried.add("approval", "second", people=MANAGERS)
    for despite in (False, ["Another"], "Approved or not"):
        with pytest.raises(
            Conflict, match="should be finished at “Done”, but is waiting at “Second"
        ):
            tried.publish(despite_trials=despite)
    assert not Release.objects.exists()
    release = tried.publish(despite_trials=["Approved"])
    assert release.design.events.get().failed_trials == ["Approved"]
    assert tried.publish() == release


def test_a_trial_that_cannot_be_replayed_holds_up_the_command(tried, tmp_path):
    tried.add("task", "earlier", on=("start", "next"), people=MANAGERS)
    (path := tmp_path / "leave.json").write_text(files.export(tried.setting))
    with pytest.raises(CommandError, match="Approved: It can no longer be replayed"):
        call_command("orchestra_design", "import", str(path), "--publish")
    call_command("orchestra_design", "import", str(path), "--publish", "--despite-trials")
    assert Release.objects.get().design.events.get().failed_trials == ["Approved"]


def test_saving_under_a_name_replaces_that_trial_and_their_number_is_bounded(tried, monkeypatch):
    monkeypatch.setattr(saved, "MAX_TRIALS", 1)
    saved.save(tried.save(), " Approved ", script_of(must_end="failed"))
    assert json.loads(Trial.objects.get().script)["must_end"] == "failed"
    with pytest.raises(InvalidInput, match="at most 1 saved"):
        saved.save(tried.save(), "approved", script_of())
