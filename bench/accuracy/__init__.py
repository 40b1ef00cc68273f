"""Real programs with planted faults, and how well the diagnosis names them."""
