"""What orchestra relies on of Django's private APIs. One that fails names what Django changed."""

from contextlib import suppress
from uuid import uuid4

import pytest
from django.core.files.base import ContentFile
from django.core.files.storage import FileSystemStorage, InMemoryStorage, default_storage
from django.db import DatabaseError, connection, connections, transaction
from django.db.models import FileField, prefetch_related_objects
from django.db.models.signals import pre_delete

from orchestra.models import Token
from orchestra.store import django_internals as internals
from tests.helpers import only_on
from tests.testapp.models import Note

pytestmark = pytest.mark.django_db(transaction=True)
DB = "default"


def test_open_atomic_blocks_are_seen_and_counted():
    assert not internals.is_in_transaction(DB)
    with transaction.atomic(), transaction.atomic():
        assert internals.is_in_transaction(DB)
        assert internals.atomic_depth(DB) == 2


def test_an_error_marks_the_transaction_and_is_kept_as_the_cause():
    error = ValueError("Half written.")
    with transaction.atomic():
        with suppress(ValueError), internals.marking_for_rollback(DB):
            raise error
        assert transaction.get_rollback()
        assert internals.rollback_cause(DB) is error


def test_a_connection_remembers_an_error_of_the_database():
    connection.errors_occurred = False
    assert not internals.any_connection_had_errors()
    with pytest.raises(DatabaseError), connection.cursor() as cursor:
        cursor.execute("SELECT * FROM no_such_table")
    assert internals.any_connection_had_errors()


def test_every_query_asks_the_connection_for_a_cursor_and_passes_its_wrappers():
    seen = []

    Note.objects.count()  # A first query may ask the server about itself.

    def watch(name):
        def execute(run, *statement):
            seen.append(f"{name} statement")
            return run(*statement)

        return internals.ConnectionWatch(connections[DB], lambda: seen.append(name), execute)

    with watch("outer"):
        with watch("inner"):
            Note.objects.count()
        assert seen == ["inner", "outer", "outer statement", "inner statement"]
        Note.objects.count()
    Note.objects.count()
    assert seen[4:] == ["outer", "outer statement"]


def test_hooks_are_counted_dropped_and_run_from_a_position():
    ran = []
    with transaction.atomic():
        for name in ("kept", "run early", "dropped"):
            transaction.on_commit(lambda name=name: ran.append(name))
        assert internals.count_commit_hooks(DB) == 3
        internals.drop_commit_hooks(DB, since=2)
        internals.run_commit_hooks(DB, since=1)
    assert ran == ["run early", "kept"]


def test_a_guarded_hook_stops_no_later_one_and_is_still_dropped_with_its_savepoint():
    ran = []
    with transaction.atomic():
        transaction.on_commit(lambda: 1 / 0)
        with transaction.atomic():
            transaction.on_commit(lambda: ran.append("rolled back"))
            internals.guard_commit_hooks(DB, since=0)
            transaction.set_rollback(True)
        transaction.on_commit(lambda: ran.append("later"))
    assert ran == ["later"]


def test_a_witness_tells_a_rollback_from_a_commit_and_from_an_open_transaction():
    committed = internals.RollbackWitness(DB)
    with transaction.atomic():
        with transaction.atomic():
            pending = internals.RollbackWitness(DB)
        with suppress(ValueError), transaction.atomic():
            undone = internals.RollbackWitness(DB)
            raise ValueError
        assert internals.not_rolled_back(DB, [committed, pending, undone]) == {committed, pending}


def test_a_lasting_wrapper_outlives_one_that_was_there_before_it(monkeypatch):
    def passing(run, *statement):
        return run(*statement)

    def lasting(run, *statement):
        seen.append(statement[0])
        return run(*statement)

    seen = []
    own = connections[DB]
    own.ensure_connection()
    monkeypatch.setattr(own, "execute_wrappers", [])
    with own.execute_wrapper(passing):
        internals.wrap_every_statement(own, lasting)
        internals.wrap_every_statement(own, lasting)
    own.cursor().execute("SELECT 1")
    assert seen == ["SELECT 1"]


def test_rows_are_deleted_in_one_statement_with_no_signal():
    Note.objects.bulk_create([Note(), Note()])
    heard = []

    def hear(**signal):
        heard.append(signal)

    pre_delete.connect(hear, Note)
    assert internals.delete_in_one_statement(Note.objects.all(), DB) == 2
    assert internals.delete_in_one_statement(Note.objects.filter(pk__in=[]), DB) == 0
    assert not Note.objects.exists()
    assert heard == []


def test_loaded_relations_are_found_and_forgotten():
    about = Note.objects.create()
    note = Note.objects.get(pk=Note.objects.create(about=about).pk)
    assert internals.loaded_relation(note, "about") is None
    prefetch_related_objects([note], "about", "note_set")
    assert internals.loaded_relation(note, "about") == about
    later = Note.objects.create(about=note)
    internals.forget_relations(note)
    assert internals.loaded_relation(note, "about") is None
    assert list(note.note_set.all()) == [later]


def test_converters_read_what_a_field_wrote():
    field, id = Token._meta.get_field("cluster"), uuid4()
    with connection.cursor() as cursor:
        cursor.execute("SELECT %s", [field.get_db_prep_save(id, connection)])
        [value] = cursor.fetchone()
    for convert, column in internals.converters(field, DB):
        value = convert(value, column, connection)
    assert value == id


@only_on("postgresql", "mysql")
def test_the_clause_for_a_lock_is_valid_sql():
    clause = internals.for_update_clause(DB, no_key=False, skip_locked=True)
    assert clause == "FOR UPDATE SKIP LOCKED"


def test_a_file_says_whether_it_is_in_storage():
    field = FileField(name="receipt")
    field.attname = "receipt"
    holder = type("Holder", (), {"receipt": field.descriptor_class(field)})()
    holder.receipt = ContentFile(b"paid", "receipt.txt")
    assert not internals.is_in_storage(holder.receipt)
    holder.receipt.save("receipt.txt", holder.receipt.file, save=False)
    assert internals.is_in_storage(holder.receipt)


def test_a_storage_says_whether_it_may_overwrite():
    class Replacing(FileSystemStorage):
        def get_available_name(self, name, max_length=None):
            return name

    assert not internals.may_overwrite(default_storage)
    assert not internals.may_overwrite(InMemoryStorage())
    assert internals.may_overwrite(FileSystemStorage(allow_overwrite=True))
    assert internals.may_overwrite(Replacing())


def test_a_querysets_rows_are_known_only_once_it_has_been_read(django_assert_num_queries):
    note = Note.objects.create(text="a")
    notes = Note.objects.all()
    with django_assert_num_queries(0):
        assert internals.fetched_rows(notes) == []
    list(notes)
    with django_assert_num_queries(0):
        assert internals.fetched_rows(notes) == [note]


def test_a_queryset_says_whether_it_was_given_a_database():
    assert not internals.names_its_database(Note.objects.all())
    assert internals.names_its_database(Note.objects.using("default"))


def test_a_connection_says_that_it_was_closed_inside_a_transaction():
    with transaction.atomic():
        assert not internals.was_closed_in_its_transaction(connection)
        connection.close()
        assert internals.was_closed_in_its_transaction(connection)
