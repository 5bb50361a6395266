"""Delivering notices: one attempt, a thread for each notifier, and the caller's own try."""
