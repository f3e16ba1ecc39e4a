"""The job graph, the plan of a run, running it, publishing it and cleaning up after it."""
