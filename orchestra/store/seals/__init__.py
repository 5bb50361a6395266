"""The keyed hash chain over history, which `AUDIT_KEYS` turns on.

keys          the secrets, and digests made with them
entries       what a seal covers: an event, with its task
chain         the chain's lock, and adding seals
following     finding the events that have no seal yet
removals      sealing what `forget` and a purge change on purpose
verification  comparing history with the chain, and `findings` for the result
"""
