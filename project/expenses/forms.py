from django import forms

from project.expenses.models import Expense


class ExpenseForm(forms.ModelForm):  # type: ignore[type-arg]
    class Meta:
        model = Expense
        fields = ["purpose", "total"]
