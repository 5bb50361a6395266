"""Leaves out the index entries that no query reads.

A job updates its token twice and its instance once. On PostgreSQL each update adds an entry to
every index of the table, unless the index is partial and leaves the row out. So indexes are much
of what a job costs the database. The models declare whole indexes, as MariaDB and SQLite have them.

A query uses a partial index only if its own conditions imply the index's. Any comparison with a
column implies that the column is not null, even if the value is a parameter. The index on
`unique_key` stays whole, since an absent key is empty, and a parameter cannot prove that it is not.

Finished tokens stay in the indexes. An index of only the ready tokens would grow with a backlog,
and keep its pages once the backlog had gone. If the table were analyzed then, PostgreSQL would
expect to read many pages for each row of that index. It would choose another, and sort the next
backlog at every fetch. The index on lanes would suffer in the same way. So an index that rows leave
again is partial only if no other index can serve its queries.
"""

from django.db import migrations

from orchestra.migrations._operations import MakeIndexPartial, RemoveIndexOnline


class Migration(migrations.Migration):
    atomic = False
    dependencies = [("orchestra", "0007_workers")]
    operations = [
        RemoveIndexOnline("token", "orchestra_token_queue"),
        MakeIndexPartial("token", ["instance_id", "debt"], "debt IS NOT NULL"),
        MakeIndexPartial("token", ["parent_id", "position"], "parent_id IS NOT NULL"),
        # Every search by address is for parked tokens, but a join cannot prove that its address is
        # not empty. The first test is always true, and keeps other queries from this index.
        MakeIndexPartial(
            "token",
            ["address", "status", "id"],
            "address IS NOT NULL AND (address <> '' OR status = 'parked')",
        ),
        MakeIndexPartial("instance", ["check_at"], "check_at IS NOT NULL"),
        MakeIndexPartial("instance", ["ended_at"], "ended_at IS NOT NULL"),
        MakeIndexPartial("instance", ["live_claim"], "live_claim IS NOT NULL"),
        MakeIndexPartial("instance", ["parent_id"], "parent_id IS NOT NULL"),
        MakeIndexPartial("instance", ["predecessor_id"], "predecessor_id IS NOT NULL"),
        MakeIndexPartial("instance", ["start_claim"], "start_claim IS NOT NULL"),
        MakeIndexPartial("instance", ["started_by_id"], "started_by_id IS NOT NULL"),
        MakeIndexPartial(
            "instance", ["subject_type_id", "subject_id"], "subject_type_id IS NOT NULL"
        ),
        MakeIndexPartial("event", ["actor_id"], "actor_id IS NOT NULL"),
    ]
