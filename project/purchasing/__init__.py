"""Purchasing: a chain of approvers that finance edits, and a supplier who confirms by a link."""
