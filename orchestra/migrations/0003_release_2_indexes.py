from django.db import migrations, models

from orchestra.migrations._operations import AddIndexOnline


class Migration(migrations.Migration):
    atomic = False
    dependencies = [("orchestra", "0002_release_2")]
    operations = [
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
    ]
