import os

FULL = os.environ.get("STRESS") == "full"


def size(quick, full):
    """`make stress` takes the full one, and `make test` the quick one."""
    return full if FULL else quick
