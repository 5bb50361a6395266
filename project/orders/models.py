from django.db import models


class Product(models.Model):
    name = models.CharField(max_length=100, unique=True)
    stock = models.PositiveIntegerField(default=0)

    def __str__(self) -> str:
        return self.name


class Order(models.Model):
    refund = models.CharField(max_length=100, blank=True)
    parcel = models.CharField(max_length=40, blank=True)

    def __str__(self) -> str:
        return f"Order {self.pk}"


class Line(models.Model):
    order = models.ForeignKey(Order, models.CASCADE, related_name="lines")
    product = models.ForeignKey(Product, models.PROTECT)
    quantity = models.PositiveIntegerField()
    reserved = models.BooleanField(default=False)

    def __str__(self) -> str:
        return f"{self.quantity} of {self.product}"
