from decimal import Decimal

from django.conf import settings
from django.contrib import admin
from django.core.validators import MinValueValidator
from django.db import models


def euros(amount: Decimal) -> str:
    return f"€{amount:,.2f}"


class Employee(models.Model):
    """Who reports to whom."""

    user = models.OneToOneField(settings.AUTH_USER_MODEL, models.CASCADE, related_name="employee")
    manager = models.ForeignKey(settings.AUTH_USER_MODEL, models.PROTECT, related_name="reports")

    def __str__(self) -> str:
        return str(self.user)


class ApprovalLevel(models.Model):
    """A purchase is approved at each level that its total reaches, from the lowest up."""

    from_total = models.DecimalField(max_digits=12, decimal_places=2, unique=True)
    approver = models.ForeignKey(
        settings.AUTH_USER_MODEL,
        models.PROTECT,
        null=True,
        blank=True,
        related_name="+",
        help_text="Leave it empty for the requester's own manager.",
    )

    class Meta:
        ordering = ["from_total"]

    def __str__(self) -> str:
        return f"From {euros(self.from_total)}"


class Supplier(models.Model):
    name = models.CharField(max_length=100)
    email = models.EmailField()

    class Meta:
        ordering = ["name"]

    def __str__(self) -> str:
        return self.name


class Purchase(models.Model):
    requester = models.ForeignKey(
        settings.AUTH_USER_MODEL, models.PROTECT, related_name="purchases"
    )
    title = models.CharField("what for", max_length=120)
    supplier = models.ForeignKey(Supplier, models.PROTECT)
    reason = models.TextField("why it is needed", blank=True)
    quote = models.FileField("supplier's quote", upload_to="quotes", blank=True)
    total = models.DecimalField(max_digits=18, decimal_places=2, default=0, editable=False)

    def __str__(self) -> str:
        return f"{self.title} ({euros(self.total)})" if self.total else self.title

    @admin.display(description="Total in €")
    def amount(self) -> Decimal | None:
        """Add up the lines as they are now. `total` is a copy of this, for lists."""
        return sum(line.amount for line in self.lines.all()) or None

    @admin.display(description="Items")
    def lines_text(self) -> str:
        lines = self.lines.all()
        return "\n".join(f"{line.quantity} x {line.item}: {line.shown_amount}" for line in lines)


class Line(models.Model):
    purchase = models.ForeignKey(Purchase, models.CASCADE, related_name="lines")
    item = models.CharField(max_length=120)
    quantity = models.PositiveSmallIntegerField(validators=[MinValueValidator(1)])
    price = models.DecimalField(
        "price in €",
        max_digits=9,
        decimal_places=2,
        validators=[MinValueValidator(Decimal("0.01"))],
    )

    class Meta:
        ordering = ["pk"]

    def __str__(self) -> str:
        return self.item

    @property
    def amount(self) -> Decimal:
        return self.quantity * self.price

    @property
    def shown_amount(self) -> str:
        return euros(self.amount)


class Payment(models.Model):
    purchase = models.OneToOneField(Purchase, models.PROTECT)
    supplier = models.ForeignKey(Supplier, models.PROTECT)
    amount = models.DecimalField(max_digits=18, decimal_places=2)

    def __str__(self) -> str:
        return f"{euros(self.amount)} to {self.supplier}"
