from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("orchestra", "0001_initial"),
    ]

    operations = [
        migrations.CreateModel(
            name="Purge",
            fields=[
                ("root_id", models.UUIDField(primary_key=True, serialize=False)),
            ],
            options={
                "default_permissions": (),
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
    ]
