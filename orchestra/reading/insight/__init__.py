"""Figures on how one workflow has run: how many, how long, how late, and at which node."""
