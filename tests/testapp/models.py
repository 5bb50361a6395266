from django.contrib import admin
from django.db import models

from orchestra.models import StageField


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


class Permit(models.Model):
    """A subject that has a stage for any workflow, and another for one workflow alone."""

    text = models.TextField(blank=True)
    stage = StageField()
    claim_stage = StageField("expense")

    def __str__(self):
        return "A permit"


class Renewal(Permit):
    """A subject whose stages are in its parent's table."""


class Contract(models.Model):
    """A subject with a field of each kind that a fact or a form treats in a way of its own."""

    amount = models.DecimalField(max_digits=12, decimal_places=3, default=600)
    terms = models.TextField(blank=True)
    is_urgent = models.BooleanField(default=False)
    kind = models.CharField(max_length=9, blank=True, choices=[("nda", "Secrecy"), ("buy", "Sale")])
    signed_at = models.DateTimeField(null=True, blank=True)
    supplier = models.ForeignKey(Note, models.SET_NULL, null=True, blank=True, related_name="+")
    tags = models.ManyToManyField(Note, blank=True, related_name="contracts")
    pdf = models.FileField(blank=True)
    risk = models.IntegerField(default=0)
    api_key = models.CharField(max_length=40, blank=True)

    def __str__(self):
        return "A contract"

    @admin.display(description="Amount with tax")
    def gross(self):
        return self.amount * 2

    def parties(self):
        return ", ".join(note.text for note in [self.supplier, *self.tags.all()] if note)
