"""The code that knows nothing of Django: the kernel, graphs, expressions and values."""
