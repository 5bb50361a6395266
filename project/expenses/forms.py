from typing import Any

from django import forms

from project.expenses.models import Expense


class ExpenseForm(forms.ModelForm):  # type: ignore[type-arg]
    class Meta:
        model = Expense
        fields = ["purpose", "total", "receipt"]
        widgets = {"receipt": forms.FileInput}


class ReviewForm(forms.Form):
    outcome: str  # Set by orchestra, as is `task`.

    comment = forms.CharField(required=False, widget=forms.Textarea({"rows": 3}))

    def clean_comment(self) -> Any:
        if self.outcome != "approve" and not self.cleaned_data["comment"]:
            raise forms.ValidationError("Say why.")
        return self.cleaned_data["comment"]
