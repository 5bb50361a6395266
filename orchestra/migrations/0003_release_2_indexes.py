from django.db import migrations, models

from orchestra.migrations._operations import AddIndexOnline, add_short_id_index


class Migration(migrations.Migration):
    atomic = False
    dependencies = [("orchestra", "0002_release_2")]
    operations = [
        AddIndexOnline(
            model_name="instance",
            index=models.Index(
                fields=["workflow", "created_at", "tenant"], name="orchestra_instance_period"
            ),
        ),
        add_short_id_index(),
        AddIndexOnline(
            model_name="message",
            index=models.Index(fields=["name", "id"], name="orchestra_message_name"),
        ),
        AddIndexOnline(
            model_name="message", index=models.Index(fields=["key"], name="orchestra_message_key")
        ),
        AddIndexOnline(
            model_name="task",
            index=models.Index(fields=["assignee", "status", "id"], name="orchestra_task_held"),
        ),
        AddIndexOnline(
            model_name="task",
            index=models.Index(
                fields=["completed_by", "completed_at"], name="orchestra_task_decided"
            ),
        ),
        AddIndexOnline(
            model_name="token",
            index=models.Index(
                fields=["status", "paused", "line", "due_at"], name="orchestra_token_line"
            ),
        ),
        AddIndexOnline(
            model_name="token",
            index=models.Index(
                fields=["queue", "status", "paused", "line", "due_at"],
                name="orchestra_token_queue_line",
            ),
        ),
    ]
