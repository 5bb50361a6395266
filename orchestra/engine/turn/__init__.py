"""Taking one turn: lock a family, let the kernel decide, and write what it decided."""
