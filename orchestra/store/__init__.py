"""Locking, loading and writing rows. Every write goes through `transitions.StatusTransitions`."""
