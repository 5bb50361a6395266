"""Running the code that a workflow binds to its nodes."""
