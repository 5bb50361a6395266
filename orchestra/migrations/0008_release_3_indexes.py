"""Leaves out the index entries that no query reads. See docs/internals/indexes.md."""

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
