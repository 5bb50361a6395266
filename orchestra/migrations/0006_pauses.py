import django.db.models.deletion
from django.conf import settings
from django.db import migrations, models

import orchestra.models.fields


class Migration(migrations.Migration):
    dependencies = [
        ("orchestra", "0005_release_3_claims"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            name="Pause",
            fields=[
                ("id", models.CharField(max_length=32, primary_key=True, serialize=False)),
                (
                    "queue",
                    orchestra.models.fields.ExactField(
                        blank=True, max_length=200, verbose_name="queue"
                    ),
                ),
                (
                    "workflow",
                    orchestra.models.fields.ExactField(
                        blank=True, max_length=200, verbose_name="workflow"
                    ),
                ),
                (
                    "starts",
                    models.BooleanField(default=False, verbose_name="refuses new instances"),
                ),
                ("created_at", models.DateTimeField(verbose_name="paused since")),
                ("reason", models.TextField(blank=True, verbose_name="reason")),
                (
                    "created_by",
                    models.ForeignKey(
                        db_constraint=False,
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                        verbose_name="paused by",
                    ),
                ),
            ],
            options={
                "verbose_name": "pause",
                "verbose_name_plural": "pauses",
                "default_permissions": ("add", "delete", "view"),
            },
        ),
    ]
