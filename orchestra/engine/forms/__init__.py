"""A task's form, and the files that come with it."""
