from django.contrib import admin

from project.dunning.models import Card, Invoice

admin.site.register(Invoice, search_fields=["customer"], list_display=["__str__", "amount", "paid"])
admin.site.register(Card, list_display=["customer", "balance", "busy_until"])
