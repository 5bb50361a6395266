"""The secrets of `AUDIT_KEYS`, and the digests that are made with them."""

import hmac
import json
from functools import cached_property

from django.core.exceptions import ImproperlyConfigured

from orchestra import conf
from orchestra.models.seal import DIGEST_LENGTH

MIN_KEY_LENGTH = 32

_canonical_json = json.JSONEncoder(sort_keys=True, separators=(",", ":"), default=str).encode


class Key:
    def __init__(self, secret: str) -> None:
        self._secret = secret.encode(errors="surrogatepass")

    @cached_property
    def id(self) -> str:
        """A name for the key that may be stored."""
        return self.digest("key")[:8]

    def digest(self, purpose: str, *values: object) -> str:
        """Return the HMAC-SHA-256 of some JSON values, cut to the length that is stored."""
        message = _canonical_json([f"orchestra.seal.{purpose}", *values]).encode()
        return hmac.digest(self._secret, message, "sha256").hex()[:DIGEST_LENGTH]


class Keys:
    """The site's keys. The newest makes seals, and each checks the seals that it made."""

    def __init__(self) -> None:
        secrets = conf.get("AUDIT_KEYS")
        if fault := fault_in(secrets):
            raise ImproperlyConfigured(f"ORCHESTRA['AUDIT_KEYS'] {fault}.")
        keys = [Key(secret) for secret in secrets]
        self.newest = keys[0]
        self.by_id = {key.id: key for key in keys}  # Newest first.


def are_set() -> bool:
    return bool(conf.get("AUDIT_KEYS"))


def fault_in(setting: object) -> str:
    """Say what is wrong with a value of `AUDIT_KEYS`, without quoting it, or return ""."""
    if not isinstance(setting, list | tuple):
        return "is not a list"
    for number, secret in enumerate(setting, start=1):
        if not isinstance(secret, str):
            return f"has a {type(secret).__name__} and not text as key {number}"
        if len(secret) < MIN_KEY_LENGTH:
            return f"has fewer than {MIN_KEY_LENGTH} characters in key {number}"
        if secret in setting[: number - 1]:
            return f"repeats an earlier key as key {number}"
    return ""
