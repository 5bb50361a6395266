from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("orchestra", "0012_designs")]

    operations = [
        migrations.AddField(
            model_name="message", name="origins", field=models.TextField(null=True)
        ),
    ]
