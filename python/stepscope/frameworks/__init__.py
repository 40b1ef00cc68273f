"""Adapters for frameworks. Each is loaded only once the user has imported its framework."""
