"""`stepscope ab`: two programs that take turns."""
