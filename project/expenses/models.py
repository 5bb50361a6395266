from decimal import Decimal

from django.conf import settings
from django.core.validators import MinValueValidator
from django.db import models


class Expense(models.Model):
    class State(models.TextChoices):
        FILED = "filed"
        PAID = "paid"
        REJECTED = "rejected"

    owner = models.ForeignKey(settings.AUTH_USER_MODEL, models.PROTECT, related_name="expenses")
    purpose = models.CharField(max_length=200)
    total = models.DecimalField(
        max_digits=10, decimal_places=2, validators=[MinValueValidator(Decimal("0.01"))]
    )
    receipt = models.FileField(upload_to="receipts", blank=True)
    state = models.CharField(max_length=16, choices=State, default=State.FILED)

    def __str__(self) -> str:
        return f"{self.purpose} (€{Decimal(self.total):,.2f})"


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
