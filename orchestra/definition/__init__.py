"""Defining workflows in Python: the builder, the functions bound to nodes, and the registry."""
