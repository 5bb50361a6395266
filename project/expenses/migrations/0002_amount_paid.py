from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("expenses", "0001_initial"),
    ]

    operations = [
        migrations.AddField(
            model_name="transfer",
            name="amount",
            field=models.DecimalField(decimal_places=2, max_digits=10, null=True),
        ),
    ]
