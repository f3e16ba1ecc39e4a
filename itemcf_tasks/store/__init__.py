"""Job outputs, runs, and what is served."""
