from typing import Any

from django import forms
from django.core.validators import FileExtensionValidator

from project.purchasing.models import Line, Purchase


class PurchaseForm(forms.ModelForm):  # type: ignore[type-arg]
    user: Any  # Set by orchestra.

    class Meta:
        model = Purchase
        fields = ["title", "supplier", "reason", "quote"]
        widgets = {"reason": forms.Textarea({"rows": 3}), "quote": forms.FileInput}

    def save(self, commit: bool = True) -> Any:
        if self.instance.pk is None:
            self.instance.requester = self.user
        return super().save(commit)


LineFormSet: Any = forms.inlineformset_factory(
    Purchase,
    Line,
    fields=["item", "quantity", "price"],
    extra=1,
    min_num=1,
    validate_min=True,
    max_num=50,
    validate_max=True,
)


class DecisionForm(forms.Form):
    outcome: str  # Set by orchestra.

    comment = forms.CharField(
        required=False,
        help_text="Needed unless you approve.",
        widget=forms.Textarea({"rows": 3}),
    )

    def clean_comment(self) -> Any:
        if self.outcome != "approve" and not self.cleaned_data["comment"]:
            raise forms.ValidationError("Say why.")
        return self.cleaned_data["comment"]


class ConfirmationForm(forms.Form):
    """What the supplier sends through the link."""

    outcome: str  # Set by orchestra.

    document = forms.FileField(
        label="Order confirmation",
        required=False,
        help_text="A PDF of up to 10 MB. Needed if you accept.",
        validators=[FileExtensionValidator(["pdf"])],
    )
    comment = forms.CharField(
        required=False,
        max_length=2000,
        help_text="Needed if you decline.",
        widget=forms.Textarea({"rows": 3}),
    )

    def clean_document(self) -> Any:
        document = self.cleaned_data["document"]
        if self.outcome == "accept" and not document:
            raise forms.ValidationError("Attach your confirmation.")
        if document and document.size > 10 * 1024 * 1024:
            raise forms.ValidationError("That is more than 10 MB.")
        return document

    def clean_comment(self) -> Any:
        if self.outcome == "decline" and not self.cleaned_data["comment"]:
            raise forms.ValidationError("Say why.")
        return self.cleaned_data["comment"]
