from django.db import models


class Note(models.Model):
    """Something for steps to write, and to be a subject."""

    text = models.CharField(max_length=200)
    key = models.CharField(max_length=200, null=True, unique=True)  # noqa: DJ001
    about = models.ForeignKey("self", models.CASCADE, null=True)

    def __str__(self):
        return self.text


class Memo(Note):
    class Meta:
        proxy = True
