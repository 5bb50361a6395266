"""The keyed hash chain over history, which `AUDIT_KEYS` turns on.

keys          the secrets, and digests made with them
entries       what a seal covers: an event, with its task
releases      the same for a design: an event, with the release that it published
chain         the chain's lock, and adding seals
following     finding the events that have no seal yet
removals      sealing what `forget` and a purge change on purpose
verification  comparing history with the chain, and `findings` for the result
publishing    the part of that which is about designs
"""
