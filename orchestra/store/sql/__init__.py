"""The SQL that the store writes, and all that differs between databases."""
