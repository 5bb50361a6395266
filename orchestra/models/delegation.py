from typing import Any, ClassVar, Self

from django.db import models
from django.db.models import Q
from django.utils import timezone
from django.utils.translation import gettext_lazy as _

from orchestra import conf
from orchestra.models import eligibility
from orchestra.models.base import EngineModel, EngineQuerySet
from orchestra.models.fields import loose_user_field


def stand_ins_are_possible() -> bool:
    """Say whether the site allows stand-ins. A site with tenants needs `TENANT_USERS` for that.

    Without that setting, nothing could keep a stand-in within one tenant.
    """
    return eligibility.confines_to_tenants() or not conf.get("TENANT_RESOLVER")


class DelegationQuerySet(EngineQuerySet["Delegation"]):
    def not_over(self) -> Self:
        """Keep the delegations that have not ended or been revoked, including future ones."""
        return self.filter(Q(end=None) | Q(end__gt=timezone.now()), revoked_at=None)

    def in_force(self, users: models.QuerySet[Any]) -> Self:
        """Keep the delegations that apply now, and whose user and stand-in are both in `users`."""
        if not stand_ins_are_possible():
            return self.none()
        return self.not_over().filter(
            models.Exists(users.filter(pk=models.OuterRef("user"))),
            models.Exists(users.filter(pk=models.OuterRef("to"))),
            start__lte=timezone.now(),
        )


class Delegation(EngineModel):
    """One user standing in for another. The row stays when it is over, as the history of that."""

    id = models.UUIDField(primary_key=True)
    user = loose_user_field(models.CASCADE, verbose_name=_("user"))
    to = loose_user_field(models.CASCADE, verbose_name=_("stand-in"))
    start = models.DateTimeField(_("from"))
    end = models.DateTimeField(_("until"), null=True)
    created_at = models.DateTimeField(_("named"))
    created_by = loose_user_field(models.SET_NULL, null=True, verbose_name=_("named by"))
    reason = models.TextField(_("reason"), blank=True)
    revoked_at = models.DateTimeField(_("revoked"), null=True)
    revoked_by = loose_user_field(models.SET_NULL, null=True, verbose_name=_("revoked by"))
    revoke_reason = models.TextField(_("reason for revoking"), blank=True)

    # The user's key as candidate rows have it. Databases differ in how they spell a UUID.
    user_key = models.CharField(max_length=200)
    # `user_key` on the user's latest delegation, until it is revoked. Release 1.1 finds it by this.
    live_claim = models.CharField(max_length=200, null=True)  # noqa: DJ001

    objects: ClassVar[DelegationQuerySet] = DelegationQuerySet.as_manager()  # type: ignore[assignment]

    class Meta:
        verbose_name = _("stand-in")
        verbose_name_plural = _("stand-ins")
        default_permissions = ()
        constraints = [
            models.UniqueConstraint(fields=["live_claim"], name="orchestra_delegation_live_claim")
        ]

    def __str__(self) -> str:
        return f"{self.user} → {self.to}"
