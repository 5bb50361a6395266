import django.db.models.deletion
from django.conf import settings
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("orchestra", "0001_initial"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            name="Delegation",
            fields=[
                ("id", models.UUIDField(primary_key=True, serialize=False)),
                ("start", models.DateTimeField(verbose_name="from")),
                ("end", models.DateTimeField(null=True, verbose_name="until")),
                ("created_at", models.DateTimeField(verbose_name="named")),
                ("reason", models.TextField(blank=True, verbose_name="reason")),
                ("revoked_at", models.DateTimeField(null=True, verbose_name="revoked")),
                ("revoke_reason", models.TextField(blank=True, verbose_name="reason for revoking")),
                ("user_key", models.CharField(max_length=200)),
                ("live_claim", models.CharField(max_length=200, null=True)),
            ],
            options={
                "verbose_name": "stand-in",
                "verbose_name_plural": "stand-ins",
                "default_permissions": (),
            },
        ),
        migrations.CreateModel(
            name="Purge",
            fields=[
                ("root_id", models.UUIDField(primary_key=True, serialize=False)),
            ],
            options={
                "default_permissions": (),
            },
        ),
        migrations.AlterModelOptions(
            name="task",
            options={
                "default_permissions": ("view",),
                "permissions": [
                    ("reassign_task", "Can reassign a task"),
                    ("delegate_task", "Can name a stand-in for any user"),
                    ("reschedule_task", "Can move a task's due time"),
                ],
                "verbose_name": "task",
                "verbose_name_plural": "tasks",
            },
        ),
        migrations.AlterModelOptions(
            name="token",
            options={
                "default_permissions": ("view",),
                "permissions": [
                    ("signal_token", "Can answer a wait"),
                    ("fire_token", "Can fire a timer"),
                    ("move_token", "Can move a token"),
                    ("reschedule_token", "Can move a timer"),
                ],
                "verbose_name": "token",
                "verbose_name_plural": "tokens",
            },
        ),
        migrations.AddField(
            model_name="message",
            name="error",
            field=models.TextField(null=True, verbose_name="why it has started nothing"),
        ),
        migrations.AddField(
            model_name="schedulemark",
            name="schedule",
            field=models.TextField(null=True),
        ),
        migrations.AlterField(
            model_name="event",
            name="kind",
            field=models.CharField(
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
                    ("task_reminded", "Reminder sent"),
                    ("commented", "Commented"),
                    ("rescheduled", "Rescheduled"),
                    ("signalled", "Signalled"),
                    ("timer_fired", "Timer fired"),
                    ("incident_opened", "Incident opened"),
                    ("incident_resolved", "Incident resolved"),
                ],
                max_length=32,
                verbose_name="what",
            ),
        ),
        migrations.AddField(
            model_name="delegation",
            name="created_by",
            field=models.ForeignKey(
                db_constraint=False,
                null=True,
                on_delete=django.db.models.deletion.SET_NULL,
                related_name="+",
                to=settings.AUTH_USER_MODEL,
                verbose_name="named by",
            ),
        ),
        migrations.AddField(
            model_name="delegation",
            name="revoked_by",
            field=models.ForeignKey(
                db_constraint=False,
                null=True,
                on_delete=django.db.models.deletion.SET_NULL,
                related_name="+",
                to=settings.AUTH_USER_MODEL,
                verbose_name="revoked by",
            ),
        ),
        migrations.AddField(
            model_name="delegation",
            name="to",
            field=models.ForeignKey(
                db_constraint=False,
                on_delete=django.db.models.deletion.CASCADE,
                related_name="+",
                to=settings.AUTH_USER_MODEL,
                verbose_name="stand-in",
            ),
        ),
        migrations.AddField(
            model_name="delegation",
            name="user",
            field=models.ForeignKey(
                db_constraint=False,
                on_delete=django.db.models.deletion.CASCADE,
                related_name="+",
                to=settings.AUTH_USER_MODEL,
                verbose_name="user",
            ),
        ),
        migrations.AddConstraint(
            model_name="delegation",
            constraint=models.UniqueConstraint(
                fields=("live_claim",), name="orchestra_delegation_live_claim"
            ),
        ),
    ]
