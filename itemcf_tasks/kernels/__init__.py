"""Numba loops over plain arrays. They do no I/O and see no settings.

Many indexes are cast to `np.uint64`. Numba checks a signed index for being negative at every access, and that check
keeps a loop from being vectorised.
"""
