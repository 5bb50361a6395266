"""An instance in plain words, for the admin, the inbox and the shell."""
