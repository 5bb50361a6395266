from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("orchestra", "0006_pauses"),
    ]

    operations = [
        migrations.CreateModel(
            name="Worker",
            fields=[
                ("id", models.UUIDField(primary_key=True, serialize=False)),
                ("host", models.CharField(max_length=255, verbose_name="host")),
                ("pid", models.PositiveBigIntegerField(verbose_name="process id")),
                ("queues", models.JSONField(default=list, verbose_name="queues")),
                ("slots", models.PositiveBigIntegerField(verbose_name="slots")),
                ("jobs", models.JSONField(default=dict, verbose_name="jobs")),
                ("release", models.CharField(blank=True, max_length=64, verbose_name="release")),
                ("started_at", models.DateTimeField(verbose_name="started")),
                ("last_seen_at", models.DateTimeField(verbose_name="last seen")),
            ],
            options={
                "verbose_name": "worker",
                "verbose_name_plural": "workers",
                "default_permissions": ("view",),
            },
        ),
    ]
