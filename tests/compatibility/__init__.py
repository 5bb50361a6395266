"""The two promises: what was offered keeps working, and what was stored still opens."""
