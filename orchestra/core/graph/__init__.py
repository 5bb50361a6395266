"""The document that a workflow compiles to: its nodes and flows, and the checks on them."""
