"""Expense claims: a manager approves the large ones, and a bank pays them."""
