from django.db import migrations

import orchestra.models.fields


class Migration(migrations.Migration):
    dependencies = [("orchestra", "0004_deploys_and_health")]

    operations = [
        migrations.AddField(
            model_name="resource",
            name="secrets",
            field=orchestra.models.fields.ValuesField(null=True),
        ),
    ]
