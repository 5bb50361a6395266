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


class Reference(models.Model):
    """A row of the site's own that points at the engine's."""

    token = models.ForeignKey("orchestra.Token", models.PROTECT, null=True, related_name="+")
    event = models.ForeignKey("orchestra.Event", models.CASCADE, null=True, related_name="+")

    def __str__(self):
        return str(self.token or self.event)


class Letter(Note):
    """A kind of note with a table of its own."""


class LedgerEntry(models.Model):
    text = models.TextField()

    def __str__(self):
        return self.text
