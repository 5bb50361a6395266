"""A file as a fact: the SHA-256 of its content, since a storage may reuse a name."""

import hashlib
from functools import lru_cache

from django.core.files.storage import Storage


def sha256(storage: Storage, name: str) -> str | None:
    """Return the digest of a stored file, or None if the file is missing.

    A file is read again only when its size or its time of modification has changed.
    """
    try:
        try:
            stamp = (storage.size(name), storage.get_modified_time(name))
        except NotImplementedError:
            return _read(storage, name)
        return _read_once(storage, name, stamp)
    except FileNotFoundError:
        return None


@lru_cache(maxsize=4096)
def _read_once(storage: Storage, name: str, stamp: object) -> str:
    return _read(storage, name)


def _read(storage: Storage, name: str) -> str:
    digest = hashlib.sha256()
    with storage.open(name) as file:
        for chunk in file.chunks():
            digest.update(chunk)
    return digest.hexdigest()
