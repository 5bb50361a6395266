from django.conf import settings
from django.db import models


class Sale(models.Model):
    customer = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE, related_name="+")
    item = models.CharField(max_length=100)
    price = models.DecimalField(max_digits=10, decimal_places=2)
    refunded = models.BooleanField(default=False)

    def __str__(self) -> str:
        return f"Order {self.pk}, {self.item}"
