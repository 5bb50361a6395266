from django import forms
from django.contrib.auth import get_user_model


class FirstWeekForm(forms.Form):
    first_day = forms.DateField(widget=forms.DateInput({"type": "date"}, "%Y-%m-%d"))
    buddy = forms.ModelChoiceField(
        get_user_model().objects.filter(is_active=True, groups__name="staff").order_by("pk"),
        help_text="The colleague who shows them round.",
    )
    plan = forms.CharField(required=False, widget=forms.Textarea({"rows": 4}))
