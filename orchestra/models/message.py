from django.db import models
from django.utils.translation import gettext_lazy as _

from orchestra.core.values.masking import MASK
from orchestra.definition.catalogue import catalogue
from orchestra.models.base import EngineModel
from orchestra.models.choices import MessageStatus
from orchestra.models.fields import ExactField, ValuesField, status_constraint, user_field
from orchestra.models.instance import Instance


class Message(EngineModel):
    """Something that was sent, kept until a token waits for it."""

    Status = MessageStatus

    id = models.UUIDField(primary_key=True)
    name = ExactField(_("name"), max_length=200)
    key = ExactField(_("key"), max_length=255, blank=True)
    tenant = ExactField(_("tenant"), max_length=200, blank=True)
    variables = ValuesField(_("variables"), default=dict)
    status = models.CharField(_("status"), max_length=16, choices=MessageStatus)
    created_at = models.DateTimeField(_("sent"))
    expires_at = models.DateTimeField(_("kept until"))
    sent_by = user_field(_("sent by"))
    sender_name = models.CharField(max_length=200, blank=True)
    reason = models.TextField(_("reason"), blank=True)
    instance = models.ForeignKey(
        Instance, models.SET_NULL, null=True, related_name="+", verbose_name=_("delivered to")
    )
    error = models.TextField(_("why it has started nothing"), null=True)  # noqa: DJ001

    # A message that an operator has discarded, or replaced with a correction, is expired.
    discarded_by = models.CharField(_("discarded by"), max_length=200, null=True)  # noqa: DJ001
    discard_reason = models.TextField(_("why it was discarded"), null=True)  # noqa: DJ001

    # A digest of the name and the key, which a token that waits for this message has too.
    address = models.CharField(max_length=56)
    # A broadcast is one row for each token that was waiting, which lasts until that one has it.
    addressee = models.UUIDField(null=True)
    starts = ExactField(max_length=200, blank=True)  # The workflow to start, if no token takes it.
    # The names of the designs whose instances have led to it, with spaces between them.
    origins = models.TextField(null=True)  # noqa: DJ001
    held_for = models.UUIDField(null=True)  # The suspended instance that keeps it from expiring.
    # A unique digest of the idempotency key, if one was given, so that a repeat sends nothing.
    send_claim = models.CharField(max_length=32, null=True)  # noqa: DJ001

    class Meta:
        verbose_name = _("message")
        verbose_name_plural = _("messages")
        default_permissions = ("view",)
        permissions = [
            ("send_message", "Can send a message"),
            ("correct_message", "Can correct a message that was not delivered"),
            ("discard_message", "Can discard a message that was not delivered"),
        ]
        constraints = [
            status_constraint("message", MessageStatus),
            models.UniqueConstraint(fields=["send_claim"], name="orchestra_message_send_claim"),
        ]
        indexes = [
            models.Index(fields=["address", "status", "id"], name="orchestra_message_address"),
            models.Index(fields=["status", "id"], name="orchestra_message_by_status"),
            models.Index(fields=["name", "id"], name="orchestra_message_name"),
            models.Index(fields=["key"], name="orchestra_message_key"),
            models.Index(fields=["status", "expires_at", "id"], name="orchestra_message_expiry"),
        ]

    def __str__(self) -> str:
        return f"{self.name} {self._shown_key}".strip()

    @property
    def _is_a_copy(self) -> bool:
        """Whether this row is one token's copy of a broadcast, and not a message to an instance."""
        return self.addressee is not None and self.instance_id is None

    @property
    def _shown_key(self) -> str:
        """The key, or a mask if some workflow takes this message's key from a secret variable."""
        return MASK if self.key and catalogue.message_has_secret_key(self.name) else self.key
