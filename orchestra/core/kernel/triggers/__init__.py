"""Everything that can set a turn off. A trigger refuses before it changes anything."""
