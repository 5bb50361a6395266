"""What the forms that start an instance or send a message share."""

import secrets
from typing import Any

from django import forms
from django.core.exceptions import PermissionDenied
from django.http import HttpRequest
from django.utils.translation import gettext_lazy as _

from orchestra import tenancy
from orchestra.admin.fields import ObjectField, reason_field
from orchestra.models.fields import digest


class CreationForm(forms.Form):
    variables = ObjectField(label=_("Variables"), help_text=_("JSON."), required=False)
    tenant = forms.CharField(label=_("Tenant"), max_length=200, required=False)
    reason = reason_field()
    once = forms.CharField(widget=forms.HiddenInput, required=False, max_length=40)

    def __init__(self, request: HttpRequest) -> None:
        """Bind the form to a POST, and ask for a tenant only if the user can see several."""
        data = request.POST if request.method == "POST" else None
        # `once` goes into the idempotency key, so that a double click creates only one row.
        super().__init__(data, initial={"once": secrets.token_hex(16)}, label_suffix="")
        self.request = request
        self._tenant = tenancy.tenant_of(request)
        # The resolver gave this request no tenant, so it may see and create nothing.
        if self._tenant is None:
            raise PermissionDenied
        if self._tenant != tenancy.ALL or not tenancy.site_has_tenants():
            del self.fields["tenant"]

    def arguments(self) -> dict[str, Any]:
        """Return the verb's arguments, with an idempotency key against a repeated post."""
        given = dict(self.cleaned_data)
        if self._tenant != tenancy.ALL:
            given["tenant"] = self._tenant
        # `once` is random for each rendering of the form. The values are in the key too, so that a
        # form that is changed after Back counts as a new request.
        if once := given.pop("once"):
            values = {name: getattr(value, "pk", value) for name, value in given.items()}
            given["idempotency_key"] = f"admin:{digest(once, repr(values))}"
        return given | {"by": self.request.user}
