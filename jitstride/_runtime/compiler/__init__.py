"""All that needs Numba. It is imported at the first miss, and its source is part of every key."""
