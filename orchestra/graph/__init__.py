"""Workflow definitions: the builder, the document it compiles to, and expressions."""
