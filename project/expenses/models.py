from decimal import Decimal

from django.conf import settings
from django.core.validators import MinValueValidator
from django.db import models
from django.urls import reverse

from orchestra.models import StageField


class Expense(models.Model):
    class State(models.TextChoices):
        FILED = "filed", "In review"
        SENT_BACK = "sent_back", "Sent back"
        APPROVED = "approved"
        PAID = "paid"
        REJECTED = "rejected"
        CANCELLED = "cancelled"  # This is the instance's status, as after a withdrawal.

    owner = models.ForeignKey(settings.AUTH_USER_MODEL, models.PROTECT, related_name="expenses")
    purpose = models.CharField(max_length=200)
    total = models.DecimalField(
        max_digits=10, decimal_places=2, validators=[MinValueValidator(Decimal("0.01"))]
    )
    receipt = models.FileField(upload_to="receipts", blank=True)
    state = StageField("expense", choices=State)

    def __str__(self) -> str:
        return f"{self.purpose} (€{Decimal(self.total):,.2f})"

    def get_absolute_url(self) -> str:
        return reverse("expense", args=[self.pk])


class Transfer(models.Model):
    """The pretend bank's ledger."""

    key = models.CharField(max_length=100, unique=True)
    expense = models.ForeignKey(Expense, models.PROTECT, related_name="transfers")
    amount = models.DecimalField(max_digits=10, decimal_places=2, null=True)

    def __str__(self) -> str:
        return f"TR-{self.pk:05}"


class Outage(models.Model):
    """While one of these exists, the pretend bank refuses transfers."""

    def __str__(self) -> str:
        return "The bank is down"
