from django.db import migrations, models

import orchestra.models.fields


class Migration(migrations.Migration):
    dependencies = [
        ("orchestra", "0003_release_2_indexes"),
    ]

    operations = [
        migrations.CreateModel(
            name="QueuePoll",
            fields=[
                ("id", models.CharField(max_length=32, primary_key=True, serialize=False)),
                ("polled_at", models.DateTimeField()),
            ],
            options={
                "default_permissions": (),
            },
        ),
        migrations.AddField(
            model_name="limituse",
            name="unbegun",
            field=models.JSONField(null=True),
        ),
        migrations.AddField(
            model_name="message",
            name="held_for",
            field=models.UUIDField(null=True),
        ),
        migrations.AddField(
            model_name="resource",
            name="secrets",
            field=orchestra.models.fields.ValuesField(null=True),
        ),
        migrations.AddField(
            model_name="token",
            name="claimed_at",
            field=models.DateTimeField(null=True),
        ),
        migrations.AddField(
            model_name="workflowversion",
            name="bindings",
            field=models.JSONField(null=True),
        ),
    ]
