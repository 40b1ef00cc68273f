"""The census: what holds a process's memory."""
