import csv
import json
from datetime import timedelta
from decimal import Decimal
from io import StringIO
from itertools import count
from uuid import uuid4

import pytest
import time_machine
from django.core import checks
from django.core.management import CommandError, call_command
from django.db.models import F, JSONField, Value
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from orchestra import Workflow, engine
from orchestra.core.values import masking
from orchestra.core.values.facts import masked_record
from orchestra.models import Event, Instance, Sweep, Task
from orchestra.models.seal import Seal
from orchestra.models.sweep import Purge
from orchestra.reading.health import doctor
from orchestra.store import retention
from orchestra.store.seals import following
from orchestra.workers.sweeps import SWEEPS, runner
from tests.contracts import approval_of, edit, start
from tests.database import ALIAS, atomic, connection, set_rollback
from tests.factories import people
from tests.helpers import DAY, HOUR, decide, fresh, signal, tasks_of
from tests.sealing import KEY, NEW_KEY, damage, purge, seal, verify, with_keys

pytestmark = pytest.mark.django_db(databases="__all__")


@pytest.fixture(autouse=True)
def _site(settings, flow):
    global ann, bob
    settings.ORCHESTRA = {**settings.ORCHESTRA, "AUDIT_KEYS": [KEY]}
    ann, bob = people("ann bob")
    flow.begin.then(flow.task("t", outcomes=["yes", "no"])).then(flow.wait("w"))


def without_keys(settings):
    settings.ORCHESTRA = {**settings.ORCHESTRA, "AUDIT_KEYS": []}


def decided(*, ended=True, facts=(), **options):
    """Give an instance that Ann began and commented on, and whose task Bob answered."""
    instance = engine.start("w", by=ann, **options)
    engine.comment(instance, "Please", by=ann)
    engine.complete(instance.tasks.get(), "yes", data={"note": "Fine"}, by=bob)
    amount = {"name": "amount", "label": "Amount", "value": Decimal("600.00")}
    seen = {"subject": "A claim", "label": "T", "description": "", "facts": [amount, *facts]}
    instance.tasks.update(seen_record=seen)
    alter(answer(instance), seen=masked_record(seen))
    if ended:
        signal(instance, "w")
    return instance


def answer(instance):
    return instance.events.get(kind="task_completed")


def alter(event, **data):
    Event.objects.filter(pk=event.pk).update(data=event.data | data)


def forge(instance, sequence, **columns):
    forged = {"kind": "commented", "actor_name": "bob", "at": timezone.now()}
    return Event.objects.create(instance=instance, sequence=sequence, **forged | columns)


def run(*arguments):
    call_command("orchestra_export", *map(str, arguments), stdout=(out := StringIO()))
    return out.getvalue()


def test_what_people_did_is_sealed_once_with_starts_and_ends():
    instance = decided()
    assert verify()["unsealed"] == 5
    assert "5 event(s) are not yet sealed" in run("--verify")
    assert seal() == 5
    assert seal() == 0
    sealed = instance.events.filter(
        sequence__in=list(Seal.objects.values_list("sequence", flat=True))
    )
    kinds = ["started", "commented", "task_completed", "signalled", "finished"]
    assert [event.kind for event in sealed] == kinds
    assert run("--verify").splitlines() == [
        "The sealed history verifies.",
        "5 event(s) have been sealed.",
        f"Head: {Seal.objects.get(position=5)}",
    ]


def test_an_approval_is_sealed_with_its_facts_and_its_second_round():
    cid, dee = people("cid dee")
    approval_of([ann, bob], approval={"add_approvers": True}, facts=["amount", "terms"])
    instance = start(dee, terms=f"Ask {ann.email}")
    decide(ann, "approve")
    seal()
    edit(instance.subject, amount=60_000, terms=f"Tell {ann.email}")
    decide(bob, "approve")
    engine.add_approver(tasks_of(ann)[0], cid, by=ann)
    for approver in (ann, cid):  # Bob's yes was to the new facts, and stands.
        seal()
        decide(approver, "approve")
    assert fresh(instance).status == "completed"
    engine.forget(ann)
    seal()
    assert damage() == []
    assert ann.email not in run() + str(list(instance.tasks.values("seen_record")))
    for kind in ("approver_added", "round_restarted"):
        alter(event := instance.events.get(kind=kind), reason="Forged")
        assert ("altered", event.sequence) in damage()


def test_a_change_of_facts_is_sealed_although_it_has_no_actor():
    engine.start("w").events.filter(kind="task_opened").update(kind="facts_changed")
    assert seal() == 2


def test_a_site_without_keys_pays_nothing(settings):
    without_keys(settings)
    instance = decided()
    with CaptureQueriesContext(connection) as queries:
        runner.run_unless_running(SWEEPS["seals"])
    assert len(queries) == 0
    with CaptureQueriesContext(connection) as queries:
        engine.forget(bob)
        purge(instance)
    assert not [query for query in queries if "orchestra_seal" in query["sql"]]
    assert not [warning for warning in doctor.warnings(ALIAS) if "seal" in warning.lower()]
    with pytest.raises(CommandError, match="without ORCHESTRA"):
        run("--verify")


def test_a_turn_touches_neither_the_chain_nor_its_lock():
    with CaptureQueriesContext(connection) as queries:
        decided()
    assert not [q for q in queries if "orchestra_seal" in q["sql"] or "orchestra_sweep" in q["sql"]]


def test_old_history_is_sealed_a_page_at_a_time_and_the_doctor_says_so(settings, monkeypatch):
    for module, size in [
        ("following", "PAGE"),
        ("verification", "WINDOW"),
        ("verification", "CHUNK"),
    ]:
        monkeypatch.setattr(f"orchestra.store.seals.{module}.{size}", 2)
    without_keys(settings)
    with time_machine.travel(timezone.now() - DAY):
        instances = [decided(), decided(ended=False), decided()]
        engine.forget(bob)
    with with_keys():
        assert runner.run(SWEEPS["seals"], max_batches=2).has_more
        assert any("Sealing is behind" in warning for warning in doctor.warnings(ALIAS))
        assert verify()["problems"] == []
        seal()
        assert not any("seal" in warning.lower() for warning in doctor.warnings(ALIAS))
        report = verify()
        assert (report["sealed"], report["unsealed"], report["problems"]) == (13, 0, [])
        alter(answer(instances[2]), reason="Later")
        assert damage() == [("altered", answer(instances[2]).sequence)]


def test_each_column_of_an_event_is_sealed():
    event = answer(decided())
    seal()
    seen = event.data["seen"] | {"subject": "Another claim"}
    for change in [
        {"kind": "node_entered", "actor": None, "actor_name": ""},
        {"node": "other"},
        {"at": event.at - HOUR},
        {"actor": ann},
        {"actor_name": "ann"},
        {"data": event.data | {"outcome": "no"}},
        {"data": event.data | {"seen": seen}},
        {"data": []},
        {"data": Value({"task": {"$uuid": "unreadable"}}, JSONField())},
    ]:
        with atomic():
            Event.objects.filter(pk=event.pk).update(**change)
            assert ("altered", event.sequence) in damage(), change
            set_rollback(True)
    assert damage() == []


def test_the_command_names_the_event_and_exits_with_1():
    instance = decided()
    seal()
    alter(event := answer(instance), outcome="no")
    with pytest.raises(CommandError, match="1 problem") as raised:
        call_command("orchestra_export", "--verify", stdout=(out := StringIO()))
    assert raised.value.returncode == 1
    assert f"Instance {instance.pk}" in out.getvalue()
    assert f"Event {event.sequence} was altered." in out.getvalue()
    assert "verifies" not in out.getvalue()


def test_an_instance_cannot_be_given_another_subject_tenant_or_end():
    instance = decided()
    seal()
    end = instance.events.get(kind="finished").sequence
    for change, sequence in [
        ({"subject_id": "7"}, 1),
        ({"tenant": "other"}, 1),
        ({"workflow": "other"}, 1),
        ({"status": "cancelled"}, end),
        ({"ended_at": timezone.now() - DAY}, end),
    ]:
        with atomic():
            Instance.objects.update(**change)
            assert damage() == [("altered", sequence)], change
            set_rollback(True)


def test_a_removed_event_is_named():
    instance = decided()
    seal()
    comment = instance.events.get(kind="commented")
    Event.objects.filter(pk=comment.pk).delete()
    assert damage() == [("removed", comment.sequence)]


def test_an_inserted_event_is_named_and_never_sealed():
    instance = fresh(decided())
    seal()
    spare = instance.events.filter(kind="node_entered").first()
    Event.objects.filter(pk=spare.pk).delete()
    forge(instance, spare.sequence)
    forge(instance, instance.sequence + 1)
    assert seal() == 0
    assert sorted(damage()) == [("inserted", spare.sequence), ("inserted", instance.sequence + 1)]


def test_a_task_that_disagrees_with_its_event_is_named():
    instance = decided()
    seal()
    task = instance.tasks.get()
    for change in [
        {"outcome": "no"},
        {"data": {"note": "Never"}},
        {"completed_by": ann},
        {"completed_at": task.completed_at - DAY},
        {"status": "cancelled"},
        {"seen_record": None},
        {"seen_record": task.seen_record | {"facts": []}},
    ]:
        with atomic():
            instance.tasks.update(**change)
            assert damage() == [("task_disagrees", answer(instance).sequence)], change
            set_rollback(True)
    assert verify()["problems"] == []
    instance.tasks.all().delete()
    assert damage() == [("task_disagrees", answer(instance).sequence)]


@pytest.mark.parametrize("column", ["outcome", "seen_record"])
def test_a_task_that_was_changed_before_its_seal_still_disagrees(column):
    instance = decided()
    record = instance.tasks.get().seen_record
    record["facts"][0]["value"] = Decimal(60_000)
    instance.tasks.update(**{column: {"outcome": "no", "seen_record": record}[column]})
    for _ in range(2):
        assert damage() == [("task_disagrees", answer(instance).sequence)]
        seal()


def test_an_answers_task_that_was_removed_before_its_seal_is_missed():
    instance = decided()
    instance.tasks.all().delete()
    for _ in range(2):
        assert damage() == [("task_disagrees", answer(instance).sequence)]
        seal()


@pytest.mark.leaves_damage
def test_an_answer_or_an_end_that_no_event_tells_of_is_named():
    instance = engine.start("w")
    seal()
    instance.tasks.update(status="completed", outcome="yes")
    Instance.objects.update(status="completed")
    assert damage() == [("task_without_event", None), ("end_without_event", None)]


def test_a_secret_fact_is_sealed_whatever_the_mask_becomes():
    secret = {"name": "api_token", "label": "Token", "value": "hunter22", "text": "Hunter"}
    instance = decided(facts=[secret])
    alter(answer(instance), changes=[{"name": "amount", "label": "Sum", "value": 1, "old": 600}])
    seal()
    masking.use_pattern("amount")
    try:
        assert damage() == []
        text = run("--format", "jsonl")
    finally:
        masking.use_pattern(None)
    assert "hunter22" not in text
    assert '"600.00"' not in text
    assert '"old"' not in text
    record = instance.tasks.get().seen_record
    record["facts"][1]["value"] = "other"
    instance.tasks.update(seen_record=record)
    assert damage() == [("task_disagrees", answer(instance).sequence)]


def test_each_column_of_a_seal_is_sealed():
    decided()
    seal()
    for change in [
        {"kind": "forget"},
        {"at": timezone.now() + DAY},
        {"instance_id": uuid4()},
        {"sequence": 99},
        {"follows": 0},
        *({name: "f" * 40} for name in ("event_digest", "actor_digest", "task_digest")),
        *({name: "f" * 40} for name in ("previous_link", "link")),
    ]:
        with atomic():
            Seal.objects.filter(position=3).update(**change)
            assert ("seal_altered", 3) in damage(), change
            set_rollback(True)


def test_an_event_that_is_removed_with_its_seal_is_named():
    instance = decided()
    seal()
    comment = instance.events.get(kind="commented")
    Seal.objects.filter(sequence=comment.sequence).delete()
    Event.objects.filter(pk=comment.pk).delete()
    assert damage() == [("seals_missing", 3), ("removed_with_seal", comment.sequence)]


def test_reordered_seals_are_named():
    decided()
    seal()
    for old, new in [(2, 99), (3, 2), (99, 3)]:
        Seal.objects.filter(position=old).update(position=new)
    assert {("seal_altered", 2), ("seal_altered", 3), ("seal_out_of_place", 4)} <= set(damage())


def test_only_a_kept_head_shows_that_the_chain_was_cut_short():
    decided()
    seal()
    early = verify()["head"]
    instance = decided()
    seal()
    head = verify("--head", early)["head"]
    assert damage("--head", head) == []
    Seal.objects.filter(instance_id=instance.pk).delete()
    alter(answer(instance), reason="Later")
    assert damage() == []
    assert damage("--head", head) == [("cut_short", 10)]
    assert seal() == 5
    assert damage("--head", head) == [("other_head", 10)]
    assert damage("--head", early) == []


def test_a_new_key_takes_over_and_the_old_one_still_verifies():
    first = decided()
    seal()
    with with_keys(NEW_KEY, KEY):
        decided()
        seal()
    decided()
    seal()  # By a worker that the deploy has not reached.
    with with_keys(NEW_KEY, KEY):
        engine.forget(bob)
        purge(first)
        assert damage() == []
    with with_keys(NEW_KEY):
        assert damage()[:2] == [("unknown_key", 1), ("unknown_key", 11)]


def test_a_replaced_key_cannot_seal_a_purge_later():
    instance = decided()
    seal()
    for days in (0, 2):
        with with_keys(NEW_KEY, KEY), time_machine.travel(timezone.now() + days * DAY):
            engine.start("w")
            seal()
    purge(instance)
    with with_keys(NEW_KEY, KEY):
        assert damage() == [("retired_key", 8)]


def test_the_chain_holds_no_personal_data():
    decided(tenant="acme", variables={"who": ann.email})
    seal()
    text = json.dumps(list(Seal.objects.values()), default=str)
    assert [word for word in ("ann", "bob", "acme", "Please", "claim") if word in text] == []
    actors = Seal.objects.exclude(actor_digest="").values_list("actor_digest", flat=True)
    assert len(set(actors)) == len(actors) == 3


def test_deleting_a_user_is_no_tampering():
    decided()
    seal()
    bob.delete()
    assert damage() == []
    engine.forget(str(bob))
    assert damage() == []


@pytest.mark.parametrize("is_sealed", [True, False])
def test_forget_is_sealed_and_cannot_be_undone(is_sealed):
    ended, live = decided(), decided(ended=False)
    if is_sealed:
        seal()
    original = answer(ended)
    engine.forget(bob)
    signal(live, "w")
    seal()
    assert damage() == []
    assert "forget made 2 change(s)" in run("--verify")
    Event.objects.filter(pk=original.pk).update(actor=bob, actor_name=original.actor_name)
    assert damage() == [("altered", original.sequence)]


def test_forget_erases_what_was_seen_and_changed_in_the_event_and_the_task_alike():
    login = bob.get_username()
    facts = [
        {"name": login, "label": "Payee", "value": 7, "text": login},
        {"name": "contact", "label": "Contact", "value": {"name": login, "to": f"To {bob.email}"}},
    ]
    named = decided(facts=facts)
    change = {"name": login, "label": "Payee", "value": "x", "old": login, "old_text": bob.email}
    alter(answer(named), changes=[change | {"parts": [change], "old_parts": [change]}])
    hidden = decided(facts=[{"name": "api_key", "label": "Key", "value": ann.email}])
    seal()
    pseudonym = engine.forget(bob).pseudonym
    record = named.tasks.get().seen_record
    assert record["facts"][1] == {"name": login, "label": "Payee", "value": 7, "text": pseudonym}
    assert record["facts"][2]["value"] == {"name": pseudonym, "to": f"To {pseudonym}"}
    assert answer(named).data["seen"] == masked_record(record)
    change |= {"old": pseudonym, "old_text": pseudonym}
    assert answer(named).data["changes"] == [change | {"parts": [change], "old_parts": [change]}]
    pseudonym = engine.forget(ann).pseudonym
    assert hidden.tasks.get().seen_record["facts"][1]["value"] == pseudonym
    assert damage() == []


def test_forget_reports_an_address_in_the_facts_that_an_instance_keeps():
    approval_of([ann], facts=["amount", "terms"])
    instance = start(*people("dee"), terms=f"Ask {bob.email}")
    decide(ann, "approve")
    assert engine.forget(bob).mentioned_in == [instance.pk]


def test_forget_reports_a_name_that_is_left_in_what_a_task_saw():
    instance = decided(facts=[{"name": "api_key", "label": "Key", "value": "For Cid Quill"}])
    assert engine.forget("Cid Quill").mentioned_in == [instance.pk]


@pytest.mark.parametrize("edited", ["event", "actor", "task"])
def test_forget_erases_the_name_but_launders_no_edit(edited):
    instance = decided()
    seal()
    event = answer(instance)
    if edited == "event":
        alter(event, reason="Forged")
    elif edited == "actor":
        Event.objects.filter(pk=event.pk).update(actor=ann)
    else:
        instance.tasks.update(data={"note": "Forged"})
    for user in (ann, bob):
        engine.forget(user)
    assert answer(instance).actor_name.startswith("Former user")
    assert damage() == [("task_disagrees" if edited == "task" else "altered", event.sequence)]


def test_forget_cannot_be_imitated_without_the_key():
    instance = decided()
    seal()
    with with_keys(NEW_KEY):
        engine.forget(bob)
    Seal.objects.update(key_id=Seal.objects.get(position=1).key_id)
    assert set(damage()) == {("altered", answer(instance).sequence), ("seal_altered", 6)}
    engine.forget(answer(instance).actor_name)  # A real one does not build on the forged seal.
    assert ("altered", answer(instance).sequence) in damage()


@pytest.mark.parametrize("is_sealed", [True, False])
def test_a_purge_is_sealed_and_the_chain_outlives_it(is_sealed):
    purged, _ = decided(), decided()
    if is_sealed:
        seal()
    purge(purged)
    seal()
    report = verify()
    assert (report["problems"], report["sealed"], report["purged"]) == ([], 10, 1)
    assert "1 instance(s) were purged" in run("--verify", "--instance", purged.pk)


def test_the_sweep_seals_the_purge_of_each_child(settings, flow):
    parent = type(flow)("parent")
    parent.begin.then(parent.call("child", "w"))
    for _ in range(2):
        engine.cancel(engine.start(parent))
    settings.ORCHESTRA = {**settings.ORCHESTRA, "RETENTION": {"*": "PT0S"}}
    assert runner.run(SWEEPS["retention"]).changed == 2
    report = verify()
    assert (report["problems"], report["purged"]) == ([], 4)


@pytest.mark.parametrize("way", ["a marker", "another key", "a copied seal"])
def test_a_purge_cannot_be_imitated_without_the_key(way):
    instance, other = decided(), decided()
    seal()
    if way == "another key":
        with with_keys(NEW_KEY):
            purge(instance)
    else:
        Purge.objects.create(root_id=instance.pk)
        retention.finish_interrupted(ALIAS)
    if way == "a copied seal":
        purge(other)
        Seal.objects.filter(kind="purge").update(instance_id=instance.pk)
    problems = verify()["problems"]
    removed = [one["instance"] for one in problems if one["damage"] == "removed"]
    assert removed.count(str(instance.pk)) == 5


def test_a_purge_launders_no_edit():
    instance = decided()
    seal()
    Instance.objects.update(ended_at=F("ended_at") - timedelta(days=999))
    call_command("orchestra_purge", older_than="P730D", stdout=StringIO())
    [problem] = verify()["problems"]
    assert (problem["damage"], problem["instance"]) == ("purged_with_damage", str(instance.pk))


def test_a_purge_that_began_before_the_keys_raises_no_alarm():
    instance = decided()
    Purge.objects.create(root_id=instance.pk)
    instance.events.filter(kind__in=["finished", "task_completed"]).delete()
    assert seal() == 0
    assert damage() == []
    retention.finish_interrupted(ALIAS)
    assert damage() == []


class Crash(BaseException):
    pass


@pytest.mark.parametrize("work", ["sweep", "forget", "purge"])
def test_history_verifies_after_a_crash_at_any_write(work, monkeypatch):
    monkeypatch.setattr(retention, "_are_small", lambda *arguments: False)
    instance = decided(facts=[{"name": "to", "label": "To", "value": bob.email}])
    do = {"sweep": seal, "forget": lambda: engine.forget(bob), "purge": lambda: purge(instance)}
    for fatal in count():
        writes = count()

        def crash(execute, sql, *rest, fatal=fatal, writes=writes):
            is_write = sql.startswith(("INSERT", "UPDATE", "DELETE")) and '"id" <' not in sql
            if is_write and next(writes) == fatal:
                raise Crash
            return execute(sql, *rest)

        try:
            with connection.execute_wrapper(crash):
                do[work]()
            break
        except Crash:
            assert damage() == []
            if Purge.objects.exists():  # The next sweep goes on with it.
                do[work] = lambda: retention.finish_interrupted(ALIAS)
    assert fatal > 1
    assert damage() == []


def hide(events):
    """Take events out, as if they had not committed, and give a function that puts them back."""
    rows = list(events)
    Event.objects.filter(pk__in=[row.pk for row in rows]).delete()
    return lambda: Event.objects.bulk_create(rows)


def test_ids_that_turn_up_late_are_sealed_at_once(monkeypatch):
    monkeypatch.setattr(following._Search, "review", lambda self: None)
    late, _ = decided(), decided()
    commit = hide(late.events.all())
    assert seal() == 5
    commit()
    assert seal() == 5
    assert damage() == []


def test_the_review_finds_ids_that_were_given_up():
    late, _ = decided(), decided()
    commit = hide(late.events.all())
    seal()
    with time_machine.travel(timezone.now() + DAY):
        seal()
        assert Sweep.objects.get(name="seals").cursor[2] == []
        commit()
        assert seal() == 5
    assert damage() == []


def test_an_event_that_was_missed_is_sealed_before_its_successor(monkeypatch):
    monkeypatch.setattr(following._Search, "review", lambda self: None)
    monkeypatch.setattr(following, "GAP_PATIENCE", -HOUR)
    late, _ = decided(ended=False), decided()
    commit = hide(late.events.all())
    for _ in range(2):
        seal()
    commit()
    signal(late, "w")
    assert seal() == 5
    assert damage() == []


def test_a_cursor_from_a_database_with_higher_ids_comes_back():
    decided()
    seal()
    Sweep.objects.filter(name="seals").update(cursor=[10**12, 0, []])
    decided()
    assert seal() == 5
    assert Sweep.objects.get(name="seals").cursor[0] == Event.objects.latest("pk").pk


def test_filters_narrow_the_export_and_the_verification():
    ours, theirs = decided(tenant="ours"), decided(tenant="theirs")
    seal()
    alter(answer(theirs), reason="Forged")
    for arguments in (["--tenant", "ours"], ["--instance", ours.pk]):
        rows = list(csv.DictReader(StringIO(run(*arguments))))
        assert {row["instance"] for row in rows} == {str(ours.pk)}
        assert damage(*arguments) == []
    [seen] = [json.loads(row["seen"]) for row in rows if row["seen"]]
    assert seen["facts"] == [{"name": "amount", "label": "Amount", "value": "600.00"}]
    assert damage("--tenant", "theirs") == [("altered", answer(theirs).sequence)]
    Instance.objects.filter(pk=ours.pk).update(tenant="theirs")
    assert damage("--tenant", "ours") == [("altered", 1)]
    Task.objects.filter(instance=ours).delete()
    Instance.objects.filter(pk=ours.pk).delete()
    assert len(damage("--tenant", "ours")) == 5


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--head", "1:abc"], "--head needs --verify"),
        (["--verify", "--head", "1:abc"], "just as --verify printed it"),
        (["--verify", "--head", ""], "just as --verify printed it"),
        (["--verify", "--since", "2030-01-01"], "does not take --since"),
        (["--instance", "0" * 32], "There is no instance"),
    ],
)
def test_bad_options_are_refused(arguments, words):
    with pytest.raises(CommandError, match=words):
        run(*arguments)


def test_a_terminal_shows_a_progress_bar():
    class Terminal(StringIO):
        def isatty(self):
            return True

    decided()
    seal()
    call_command("orchestra_export", "--verify", stdout=StringIO(), stderr=(terminal := Terminal()))
    assert "Verifying" in terminal.getvalue()
    assert "100%" in terminal.getvalue()


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        (KEY, "is not a list"),
        ([KEY, "hunter22"], "fewer than 32 characters in key 2"),
        ([KEY, None], "not text as key 2"),
        ([KEY, KEY], "repeats"),
    ],
)
def test_bad_keys_fail_the_check_and_are_not_printed(settings, keys, words):
    settings.ORCHESTRA = {**settings.ORCHESTRA, "AUDIT_KEYS": keys}
    [error] = [str(one) for one in checks.run_checks() if "AUDIT_KEYS" in one.msg]
    assert words in error
    assert KEY not in error
    assert "hunter22" not in error
    assert words in runner.run(SWEEPS["seals"]).error


def test_moving_a_child_and_its_answer_into_another_request_is_noticed():
    caller = Workflow("caller")
    caller.begin.then(caller.call("child", "w"))
    first, second = engine.start(caller), engine.start(caller)
    child = Instance.objects.get(parent=first)
    engine.complete(child.tasks.get(), "yes", by=bob)
    seal()
    assert damage() == []
    Instance.objects.filter(pk=child.pk).update(root=second, parent=second)
    assert damage() == [("altered", 1)]
    Instance.objects.filter(pk=child.pk).update(root=first, parent=first)
    assert damage() == []
