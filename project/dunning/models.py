from django.db import models


class Invoice(models.Model):
    customer = models.CharField(max_length=100)
    amount = models.DecimalField(max_digits=10, decimal_places=2)
    paid = models.BooleanField(default=False)

    def __str__(self) -> str:
        return f"Invoice {self.pk} to {self.customer}"


class Card(models.Model):
    """A row of the pretend payment service, as is `Charge`."""

    customer = models.CharField(max_length=100, unique=True)
    balance = models.DecimalField(max_digits=10, decimal_places=2)
    busy_until = models.DateTimeField(null=True, blank=True)

    def __str__(self) -> str:
        return f"The card of {self.customer}"


class Charge(models.Model):
    key = models.CharField(max_length=100, unique=True)
    card = models.ForeignKey(Card, models.PROTECT, related_name="charges")
    amount = models.DecimalField(max_digits=10, decimal_places=2)

    def __str__(self) -> str:
        return f"{self.amount} from {self.card.customer}"
