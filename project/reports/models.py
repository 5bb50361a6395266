from django.db import models


class Report(models.Model):
    title = models.CharField(max_length=200)
    text = models.TextField(blank=True)
    note = models.CharField(max_length=200, blank=True)

    def __str__(self) -> str:
        return self.title
