"""Queries and wording that the admin, the inbox, the API and the commands share."""
