"""Numba loops over plain arrays: no I/O and no settings."""
