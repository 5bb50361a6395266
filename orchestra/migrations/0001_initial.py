import django.db.models.deletion
from django.conf import settings
from django.db import migrations, models

import orchestra.models.fields


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("contenttypes", "0002_remove_content_type_name"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            name="Lane",
            fields=[
                ("id", models.CharField(max_length=32, primary_key=True, serialize=False)),
                ("name", orchestra.models.fields.ExactField(max_length=200, verbose_name="name")),
                (
                    "key",
                    orchestra.models.fields.ExactField(
                        blank=True, max_length=255, verbose_name="key"
                    ),
                ),
                ("limit", models.PositiveIntegerField(verbose_name="limit")),
                ("tickets", models.PositiveBigIntegerField(default=0)),
            ],
            options={
                "verbose_name": "lane",
                "verbose_name_plural": "lanes",
                "default_permissions": ("view",),
            },
        ),
        migrations.CreateModel(
            name="ScheduleMark",
            fields=[
                (
                    "workflow",
                    orchestra.models.fields.ExactField(
                        max_length=200, primary_key=True, serialize=False
                    ),
                ),
                ("served_until", models.DateTimeField()),
            ],
            options={
                "default_permissions": (),
            },
        ),
        migrations.CreateModel(
            name="Sweep",
            fields=[
                (
                    "name",
                    models.CharField(
                        max_length=32, primary_key=True, serialize=False, verbose_name="name"
                    ),
                ),
                ("last_run_at", models.DateTimeField(null=True, verbose_name="last run")),
                ("cursor", orchestra.models.fields.ValuesField(null=True, verbose_name="cursor")),
                ("seen", models.PositiveIntegerField(default=0, verbose_name="seen")),
                ("changed", models.PositiveIntegerField(default=0, verbose_name="changed")),
                ("failed", models.PositiveIntegerField(default=0, verbose_name="failed")),
                ("last_error", models.TextField(blank=True, verbose_name="last error")),
                (
                    "last_error_at",
                    models.DateTimeField(null=True, verbose_name="time of last error"),
                ),
            ],
            options={
                "verbose_name": "sweep",
                "verbose_name_plural": "sweeps",
                "default_permissions": ("view",),
            },
        ),
        migrations.CreateModel(
            name="Instance",
            fields=[
                ("id", models.UUIDField(primary_key=True, serialize=False)),
                (
                    "workflow",
                    orchestra.models.fields.ExactField(max_length=200, verbose_name="workflow"),
                ),
                (
                    "status",
                    models.CharField(
                        choices=[
                            ("queued", "Queued"),
                            ("running", "Running"),
                            ("suspended", "Suspended"),
                            ("closing", "Closing"),
                            ("completed", "Completed"),
                            ("failed", "Failed"),
                            ("cancelled", "Cancelled"),
                            ("terminated", "Terminated"),
                            ("timed_out", "Timed out"),
                            ("continued", "Continued"),
                        ],
                        max_length=16,
                        verbose_name="status",
                    ),
                ),
                (
                    "variables",
                    orchestra.models.fields.ValuesField(default=dict, verbose_name="variables"),
                ),
                ("subject_id", orchestra.models.fields.ExactField(blank=True, max_length=255)),
                (
                    "unique_key",
                    orchestra.models.fields.ExactField(
                        blank=True, max_length=255, verbose_name="unique key"
                    ),
                ),
                ("idempotency_key", orchestra.models.fields.ExactField(blank=True, max_length=255)),
                (
                    "tenant",
                    orchestra.models.fields.ExactField(
                        blank=True, max_length=200, verbose_name="tenant"
                    ),
                ),
                ("created_at", models.DateTimeField(verbose_name="started")),
                ("ended_at", models.DateTimeField(null=True, verbose_name="ended")),
                (
                    "end_node",
                    orchestra.models.fields.ExactField(
                        blank=True, max_length=200, verbose_name="last end reached"
                    ),
                ),
                ("deadline", models.DateTimeField(null=True, verbose_name="deadline")),
                (
                    "cleanup_outcome",
                    models.CharField(
                        blank=True,
                        choices=[
                            ("completed", "cleanup completed"),
                            ("failed", "cleanup failed"),
                            ("expired", "cleanup ran out of time"),
                            ("preempted", "cleanup was cut short"),
                        ],
                        max_length=16,
                        verbose_name="cleanup",
                    ),
                ),
                ("sequence", models.PositiveBigIntegerField(default=0)),
                ("memo", orchestra.models.fields.ValuesField(default=dict)),
                ("check_at", models.DateTimeField(null=True)),
                ("lane", models.CharField(max_length=32, null=True)),
                ("ticket", models.PositiveBigIntegerField(null=True)),
                ("live_claim", models.CharField(max_length=32, null=True)),
                ("start_claim", models.CharField(max_length=32, null=True)),
                (
                    "parent",
                    models.ForeignKey(
                        db_constraint=False,
                        null=True,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="children",
                        to="orchestra.instance",
                    ),
                ),
                (
                    "predecessor",
                    models.OneToOneField(
                        db_constraint=False,
                        null=True,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="_successor",
                        related_query_name="successor",
                        to="orchestra.instance",
                    ),
                ),
                (
                    "root",
                    models.ForeignKey(
                        db_constraint=False,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="+",
                        to="orchestra.instance",
                    ),
                ),
                (
                    "started_by",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                        verbose_name="started by",
                    ),
                ),
                (
                    "subject_type",
                    models.ForeignKey(
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="+",
                        to="contenttypes.contenttype",
                    ),
                ),
            ],
            options={
                "verbose_name": "instance",
                "verbose_name_plural": "instances",
                "permissions": [
                    ("edit_variables_instance", "Can edit an instance's variables"),
                    ("suspend_instance", "Can suspend an instance"),
                    ("resume_instance", "Can resume an instance"),
                    ("migrate_instance", "Can migrate an instance"),
                    ("redrive_instance", "Can redrive an instance"),
                    ("cancel_instance", "Can cancel an instance"),
                    ("terminate_instance", "Can terminate an instance"),
                    ("start_instance", "Can start an instance through the API"),
                ],
                "default_permissions": ("view",),
            },
        ),
        migrations.CreateModel(
            name="Token",
            fields=[
                ("id", models.UUIDField(primary_key=True, serialize=False)),
                ("node", orchestra.models.fields.ExactField(max_length=200, verbose_name="node")),
                (
                    "status",
                    models.CharField(
                        choices=[
                            ("ready", "Ready"),
                            ("running", "Running"),
                            ("parked", "Parked"),
                            ("joining", "Joining"),
                            ("active", "Active"),
                            ("error", "Error"),
                            ("consumed", "Consumed"),
                            ("cancelled", "Cancelled"),
                        ],
                        max_length=16,
                        verbose_name="status",
                    ),
                ),
                ("due_at", models.DateTimeField(null=True, verbose_name="due")),
                ("attempts", models.PositiveIntegerField(default=0, verbose_name="attempts")),
                ("flow", orchestra.models.fields.ExactField(blank=True, max_length=420)),
                ("parent_id", models.UUIDField(null=True)),
                ("cluster", models.UUIDField()),
                ("role", models.CharField(max_length=16)),
                ("position", models.PositiveIntegerField(null=True)),
                ("debt", models.PositiveIntegerField(null=True)),
                ("address", models.CharField(blank=True, max_length=56)),
                ("paused", models.BooleanField(default=False)),
                (
                    "waits_for",
                    models.CharField(
                        choices=[
                            ("arrival", "Its arrival"),
                            ("arming", "Its timers to be set"),
                            ("start", "Its start"),
                            ("gather", "Its results to be gathered"),
                            ("result", "Its result to be stored"),
                            ("route", "A flow to be chosen"),
                            ("worker", "A worker"),
                            ("task", "A person"),
                            ("signal", "A signal"),
                            ("timer", "A timer"),
                            ("message", "A message"),
                            ("condition", "A condition"),
                            ("join", "Other branches"),
                            ("race", "A race"),
                            ("scope", "Its scope"),
                            ("child", "A child instance"),
                            ("items", "Its items"),
                            ("slot", "Its turn among the items"),
                        ],
                        max_length=16,
                        verbose_name="waits for",
                    ),
                ),
                (
                    "locals",
                    orchestra.models.fields.ValuesField(
                        default=dict, verbose_name="branch variables"
                    ),
                ),
                ("memo", orchestra.models.fields.ValuesField(default=dict)),
                ("queue", orchestra.models.fields.ExactField(max_length=200, verbose_name="queue")),
                ("fence", models.PositiveIntegerField(default=0)),
                ("visits", models.PositiveBigIntegerField(default=0)),
                (
                    "instance",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="tokens",
                        to="orchestra.instance",
                        verbose_name="instance",
                    ),
                ),
            ],
            options={
                "verbose_name": "token",
                "verbose_name_plural": "tokens",
                "permissions": [
                    ("signal_token", "Can answer a wait"),
                    ("fire_token", "Can fire a timer"),
                    ("move_token", "Can move a token"),
                ],
                "default_permissions": ("view",),
            },
        ),
        migrations.CreateModel(
            name="Task",
            fields=[
                ("id", models.UUIDField(primary_key=True, serialize=False)),
                (
                    "workflow",
                    orchestra.models.fields.ExactField(max_length=200, verbose_name="workflow"),
                ),
                ("node", orchestra.models.fields.ExactField(max_length=200, verbose_name="node")),
                (
                    "status",
                    models.CharField(
                        choices=[
                            ("open", "Open"),
                            ("claimed", "Claimed"),
                            ("completed", "Completed"),
                            ("cancelled", "Cancelled"),
                        ],
                        max_length=16,
                        verbose_name="status",
                    ),
                ),
                (
                    "outcomes",
                    orchestra.models.fields.ValuesField(default=list, verbose_name="outcomes"),
                ),
                ("created_at", models.DateTimeField(verbose_name="opened")),
                ("due_at", models.DateTimeField(null=True, verbose_name="due")),
                (
                    "outcome",
                    orchestra.models.fields.ExactField(
                        blank=True, max_length=200, verbose_name="outcome"
                    ),
                ),
                ("data", orchestra.models.fields.ValuesField(default=dict, verbose_name="data")),
                ("draft", orchestra.models.fields.ValuesField(default=dict, verbose_name="draft")),
                ("completed_at", models.DateTimeField(null=True, verbose_name="completed")),
                (
                    "assignee",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                        verbose_name="assignee",
                    ),
                ),
                (
                    "completed_by",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                        verbose_name="completed by",
                    ),
                ),
                (
                    "instance",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="tasks",
                        to="orchestra.instance",
                        verbose_name="instance",
                    ),
                ),
                (
                    "token",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="tasks",
                        to="orchestra.token",
                    ),
                ),
            ],
            options={
                "verbose_name": "task",
                "verbose_name_plural": "tasks",
                "permissions": [("reassign_task", "Can reassign a task")],
                "default_permissions": ("view",),
            },
        ),
        migrations.CreateModel(
            name="Incident",
            fields=[
                ("id", models.UUIDField(primary_key=True, serialize=False)),
                ("node", orchestra.models.fields.ExactField(max_length=200, verbose_name="node")),
                (
                    "kind",
                    models.CharField(
                        choices=[
                            ("step_failed", "Step failed"),
                            ("lease_lapsed", "Lease lapsed"),
                            ("uncaught_error", "Uncaught error"),
                            ("bad_expression", "Bad expression"),
                            ("bad_value", "Bad value"),
                            ("dead_end", "Dead end"),
                            ("stuck_join", "Stuck join"),
                            ("no_candidates", "Nobody to ask"),
                            ("child_failed", "Child did not complete"),
                            ("endless_loop", "Endless loop"),
                            ("stalled", "Stalled"),
                            ("deployment", "Deployment fault"),
                        ],
                        max_length=32,
                        verbose_name="kind",
                    ),
                ),
                ("message", models.TextField(verbose_name="message")),
                ("traceback", models.TextField(blank=True, verbose_name="traceback")),
                ("fingerprint", models.CharField(max_length=32, verbose_name="cause")),
                (
                    "status",
                    models.CharField(
                        choices=[("open", "Open"), ("resolved", "Resolved")],
                        max_length=16,
                        verbose_name="status",
                    ),
                ),
                ("created_at", models.DateTimeField(verbose_name="opened")),
                (
                    "resolution",
                    models.CharField(
                        blank=True,
                        choices=[
                            ("retry", "Retried"),
                            ("skip", "Skipped"),
                            ("cancel_branch", "Branch cancelled"),
                            ("fail", "Instance failed"),
                            ("withdrawn", "No longer applies"),
                        ],
                        max_length=16,
                        verbose_name="resolution",
                    ),
                ),
                ("resolved_at", models.DateTimeField(null=True, verbose_name="resolved")),
                ("reason", models.TextField(blank=True, verbose_name="reason")),
                ("open_claim", models.UUIDField(null=True, unique=True)),
                (
                    "resolved_by",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                        verbose_name="resolved by",
                    ),
                ),
                (
                    "instance",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="incidents",
                        to="orchestra.instance",
                        verbose_name="instance",
                    ),
                ),
                (
                    "token",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="incidents",
                        to="orchestra.token",
                    ),
                ),
            ],
            options={
                "verbose_name": "incident",
                "verbose_name_plural": "incidents",
                "permissions": [
                    ("retry_incident", "Can retry an incident"),
                    ("skip_incident", "Can skip past an incident"),
                    ("cancel_branch_incident", "Can cancel an incident's branch"),
                    ("fail_incident", "Can fail an incident's instance"),
                ],
                "default_permissions": ("view",),
            },
        ),
        migrations.CreateModel(
            name="WorkflowVersion",
            fields=[
                (
                    "hash",
                    models.CharField(
                        max_length=64, primary_key=True, serialize=False, verbose_name="hash"
                    ),
                ),
                (
                    "name",
                    orchestra.models.fields.ExactField(max_length=200, verbose_name="workflow"),
                ),
                ("number", models.PositiveIntegerField(verbose_name="number")),
                ("document", models.JSONField(verbose_name="document")),
                ("created_at", models.DateTimeField(verbose_name="first used")),
            ],
            options={
                "verbose_name": "workflow version",
                "verbose_name_plural": "workflow versions",
                "permissions": [
                    ("cancel_all_workflowversion", "Can cancel all of a workflow's instances")
                ],
                "default_permissions": ("view",),
                "constraints": [
                    models.UniqueConstraint(
                        fields=("name", "number"), name="orchestra_version_number"
                    )
                ],
            },
        ),
        migrations.AddField(
            model_name="instance",
            name="version",
            field=models.ForeignKey(
                db_index=False,
                on_delete=django.db.models.deletion.PROTECT,
                related_name="instances",
                to="orchestra.workflowversion",
                verbose_name="version",
            ),
        ),
        migrations.CreateModel(
            name="Event",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("sequence", models.PositiveBigIntegerField()),
                (
                    "kind",
                    models.CharField(
                        choices=[
                            ("started", "Started"),
                            ("finished", "Finished"),
                            ("cancel_requested", "Cancel requested"),
                            ("suspended", "Suspended"),
                            ("migrated", "Migrated"),
                            ("task_assigned", "Task assigned"),
                            ("admitted", "Admitted"),
                            ("cleanup_started", "Cleanup started"),
                            ("compensated", "Compensated"),
                            ("resource_recorded", "Resource recorded"),
                            ("resumed", "Resumed"),
                            ("variables_set", "Variables set"),
                            ("request_refused", "Request refused"),
                            ("reconciled", "Reconciled"),
                            ("token_moved", "Token moved"),
                            ("child_started", "Child started"),
                            ("message_received", "Message received"),
                            ("message_sent", "Message sent"),
                            ("escalated", "Escalated"),
                            ("condition_met", "Condition met"),
                            ("node_entered", "Node entered"),
                            ("node_withdrawn", "Node withdrawn"),
                            ("step_completed", "Step completed"),
                            ("step_failed", "Step failed"),
                            ("step_postponed", "Step postponed"),
                            ("error_caught", "Error caught"),
                            ("task_opened", "Task opened"),
                            ("task_claimed", "Task claimed"),
                            ("task_unclaimed", "Task unclaimed"),
                            ("task_completed", "Task completed"),
                            ("signalled", "Signalled"),
                            ("timer_fired", "Timer fired"),
                            ("incident_opened", "Incident opened"),
                            ("incident_resolved", "Incident resolved"),
                        ],
                        max_length=32,
                        verbose_name="what",
                    ),
                ),
                (
                    "node",
                    orchestra.models.fields.ExactField(
                        blank=True, max_length=200, verbose_name="node"
                    ),
                ),
                ("at", models.DateTimeField(verbose_name="when")),
                ("actor_name", models.CharField(blank=True, max_length=200, verbose_name="who")),
                ("data", orchestra.models.fields.ValuesField(default=dict, verbose_name="details")),
                (
                    "actor",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                        verbose_name="actor",
                    ),
                ),
                (
                    "instance",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="events",
                        to="orchestra.instance",
                    ),
                ),
            ],
            options={
                "verbose_name": "event",
                "verbose_name_plural": "events",
                "ordering": ["instance_id", "sequence"],
                "default_permissions": (),
                "constraints": [
                    models.UniqueConstraint(
                        fields=("instance", "sequence"), name="orchestra_event_order"
                    )
                ],
            },
        ),
        migrations.CreateModel(
            name="Message",
            fields=[
                ("id", models.UUIDField(primary_key=True, serialize=False)),
                ("name", orchestra.models.fields.ExactField(max_length=200, verbose_name="name")),
                (
                    "key",
                    orchestra.models.fields.ExactField(
                        blank=True, max_length=255, verbose_name="key"
                    ),
                ),
                (
                    "tenant",
                    orchestra.models.fields.ExactField(
                        blank=True, max_length=200, verbose_name="tenant"
                    ),
                ),
                (
                    "variables",
                    orchestra.models.fields.ValuesField(default=dict, verbose_name="variables"),
                ),
                (
                    "status",
                    models.CharField(
                        choices=[
                            ("kept", "Kept"),
                            ("delivered", "Delivered"),
                            ("expired", "Expired"),
                        ],
                        max_length=16,
                        verbose_name="status",
                    ),
                ),
                ("created_at", models.DateTimeField(verbose_name="sent")),
                ("expires_at", models.DateTimeField(verbose_name="kept until")),
                ("sender_name", models.CharField(blank=True, max_length=200)),
                ("reason", models.TextField(blank=True, verbose_name="reason")),
                ("address", models.CharField(max_length=56)),
                ("addressee", models.UUIDField(null=True)),
                ("starts", orchestra.models.fields.ExactField(blank=True, max_length=200)),
                ("send_claim", models.CharField(max_length=32, null=True)),
                (
                    "instance",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="+",
                        to="orchestra.instance",
                        verbose_name="delivered to",
                    ),
                ),
                (
                    "sent_by",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                        verbose_name="sent by",
                    ),
                ),
            ],
            options={
                "verbose_name": "message",
                "verbose_name_plural": "messages",
                "permissions": [("send_message", "Can send a message through the API")],
                "default_permissions": ("view",),
                "indexes": [
                    models.Index(
                        fields=["address", "status", "id"], name="orchestra_message_address"
                    ),
                    models.Index(fields=["status", "id"], name="orchestra_message_by_status"),
                    models.Index(
                        fields=["status", "expires_at", "id"], name="orchestra_message_expiry"
                    ),
                ],
                "constraints": [
                    models.CheckConstraint(
                        condition=models.Q(("status__in", ["kept", "delivered", "expired"])),
                        name="orchestra_message_status",
                    ),
                    models.UniqueConstraint(
                        fields=("send_claim",), name="orchestra_message_send_claim"
                    ),
                ],
            },
        ),
        migrations.CreateModel(
            name="Resource",
            fields=[
                ("id", models.UUIDField(primary_key=True, serialize=False)),
                ("kind", orchestra.models.fields.ExactField(max_length=100, verbose_name="kind")),
                ("key", orchestra.models.fields.ExactField(max_length=255, verbose_name="key")),
                ("handle", orchestra.models.fields.ValuesField(null=True, verbose_name="handle")),
                (
                    "status",
                    models.CharField(
                        choices=[
                            ("acquiring", "Acquiring"),
                            ("held", "Held"),
                            ("releasing", "Releasing"),
                            ("released", "Released"),
                        ],
                        max_length=16,
                        verbose_name="status",
                    ),
                ),
                ("created_at", models.DateTimeField(verbose_name="recorded")),
                ("due_at", models.DateTimeField(null=True, verbose_name="next attempt")),
                (
                    "attempts",
                    models.PositiveIntegerField(default=0, verbose_name="attempts at release"),
                ),
                ("error", models.TextField(blank=True, verbose_name="last error")),
                ("lineage", models.UUIDField(db_index=True)),
                ("generation", models.PositiveIntegerField(default=0)),
                (
                    "instance",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="resources",
                        to="orchestra.instance",
                        verbose_name="instance",
                    ),
                ),
            ],
            options={
                "verbose_name": "resource",
                "verbose_name_plural": "resources",
                "permissions": [("release_resource", "Can release a resource now")],
                "default_permissions": ("view",),
                "indexes": [
                    models.Index(fields=["status", "due_at"], name="orchestra_resource_due")
                ],
                "constraints": [
                    models.CheckConstraint(
                        condition=models.Q(
                            ("status__in", ["acquiring", "held", "releasing", "released"])
                        ),
                        name="orchestra_resource_status",
                    )
                ],
            },
        ),
        migrations.CreateModel(
            name="Candidate",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("kind", models.CharField(max_length=16)),
                ("value", models.CharField(blank=True, max_length=200)),
                ("live", models.BooleanField(default=True)),
                (
                    "task",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="candidate_rows",
                        to="orchestra.task",
                    ),
                ),
            ],
            options={
                "default_permissions": (),
                "indexes": [
                    models.Index(fields=["live", "kind", "value"], name="orchestra_candidate_live")
                ],
            },
        ),
        migrations.AddIndex(
            model_name="token",
            index=models.Index(
                fields=["instance", "status", "due_at"], name="orchestra_token_instance"
            ),
        ),
        migrations.AddIndex(
            model_name="token",
            index=models.Index(fields=["cluster", "status"], name="orchestra_token_cluster"),
        ),
        migrations.AddIndex(
            model_name="token",
            index=models.Index(fields=["instance", "debt"], name="orchestra_token_debt"),
        ),
        migrations.AddIndex(
            model_name="token",
            index=models.Index(fields=["parent_id", "position"], name="orchestra_token_item"),
        ),
        migrations.AddIndex(
            model_name="token",
            index=models.Index(fields=["address", "status", "id"], name="orchestra_token_address"),
        ),
        migrations.AddIndex(
            model_name="token",
            index=models.Index(fields=["status", "paused", "due_at"], name="orchestra_token_due"),
        ),
        migrations.AddIndex(
            model_name="token",
            index=models.Index(
                fields=["queue", "status", "paused", "due_at"], name="orchestra_token_queue"
            ),
        ),
        migrations.AddConstraint(
            model_name="token",
            constraint=models.CheckConstraint(
                condition=models.Q(
                    (
                        "status__in",
                        [
                            "ready",
                            "running",
                            "parked",
                            "joining",
                            "active",
                            "error",
                            "consumed",
                            "cancelled",
                        ],
                    )
                ),
                name="orchestra_token_status",
            ),
        ),
        migrations.AddIndex(
            model_name="task",
            index=models.Index(fields=["status", "due_at"], name="orchestra_task_due"),
        ),
        migrations.AddIndex(
            model_name="task",
            index=models.Index(fields=["status", "id"], name="orchestra_task_by_status"),
        ),
        migrations.AddConstraint(
            model_name="task",
            constraint=models.CheckConstraint(
                condition=models.Q(("status__in", ["open", "claimed", "completed", "cancelled"])),
                name="orchestra_task_status",
            ),
        ),
        migrations.AddIndex(
            model_name="incident",
            index=models.Index(fields=["status", "fingerprint"], name="orchestra_incident_cause"),
        ),
        migrations.AddConstraint(
            model_name="incident",
            constraint=models.CheckConstraint(
                condition=models.Q(("status__in", ["open", "resolved"])),
                name="orchestra_incident_status",
            ),
        ),
        migrations.AddIndex(
            model_name="instance",
            index=models.Index(fields=["unique_key"], name="orchestra_instance_key"),
        ),
        migrations.AddIndex(
            model_name="instance",
            index=models.Index(fields=["ended_at"], name="orchestra_instance_ended"),
        ),
        migrations.AddIndex(
            model_name="instance",
            index=models.Index(fields=["check_at"], name="orchestra_instance_deadline"),
        ),
        migrations.AddIndex(
            model_name="instance",
            index=models.Index(fields=["lane", "status", "ticket"], name="orchestra_instance_lane"),
        ),
        migrations.AddIndex(
            model_name="instance",
            index=models.Index(fields=["status", "id"], name="orchestra_instance_by_status"),
        ),
        migrations.AddIndex(
            model_name="instance",
            index=models.Index(fields=["version", "status"], name="orchestra_instance_version"),
        ),
        migrations.AddIndex(
            model_name="instance",
            index=models.Index(
                fields=["subject_type", "subject_id"], name="orchestra_instance_subject"
            ),
        ),
        migrations.AddConstraint(
            model_name="instance",
            constraint=models.CheckConstraint(
                condition=models.Q(
                    (
                        "status__in",
                        [
                            "queued",
                            "running",
                            "suspended",
                            "closing",
                            "completed",
                            "failed",
                            "cancelled",
                            "terminated",
                            "timed_out",
                            "continued",
                        ],
                    )
                ),
                name="orchestra_instance_status",
            ),
        ),
        migrations.AddConstraint(
            model_name="instance",
            constraint=models.UniqueConstraint(
                fields=("live_claim",), name="orchestra_instance_live_claim"
            ),
        ),
        migrations.AddConstraint(
            model_name="instance",
            constraint=models.UniqueConstraint(
                fields=("start_claim",), name="orchestra_instance_start_claim"
            ),
        ),
    ]
