from typing import Any

from django import forms

from orchestra.models import Task
from project.expenses.models import Expense


class ExpenseForm(forms.ModelForm):  # type: ignore[type-arg]
    user: Any  # Set by orchestra.

    class Meta:
        model = Expense
        fields = ["purpose", "total", "receipt"]
        labels = {"total": "Total in euros"}
        widgets = {"receipt": forms.FileInput}

    def save(self, commit: bool = True) -> Any:
        if self.instance.owner_id is None:
            self.instance.owner = self.user
        return super().save(commit)


class ReviewForm(forms.Form):
    # Both are set by orchestra.
    task: Task
    outcome: str

    comment = forms.CharField(
        required=False,
        help_text="Needed unless you approve.",
        widget=forms.Textarea({"rows": 3}),
    )

    def clean_comment(self) -> Any:
        if self.outcome != "approve" and not self.cleaned_data["comment"]:
            raise forms.ValidationError("Say why.")
        return self.cleaned_data["comment"]

    def clean(self) -> Any:
        if self.outcome == "approve" and self.task.instance.subject is None:
            raise forms.ValidationError("It has been deleted, and so cannot be approved.")
        return self.cleaned_data
