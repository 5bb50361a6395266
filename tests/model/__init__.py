"""Generated workflows, operated at random on the real database and checked against a ledger."""
