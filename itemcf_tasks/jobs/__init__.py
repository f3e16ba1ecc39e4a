"""One module a job. Each has `run(step)`, and never asks which engine runs it."""
