"""What matters about a request: reading it, and telling whether it has changed since."""
