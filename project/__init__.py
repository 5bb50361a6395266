"""A small site that embeds orchestra."""
