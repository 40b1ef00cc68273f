"""The browser viewer: served for a run, or written as one file."""
