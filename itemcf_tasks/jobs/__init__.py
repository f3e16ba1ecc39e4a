"""One module for each job. Its `run` takes a `Step` and the artifacts that it reads, and returns its own artifact.

A job cuts its work into tasks and hands them to the step's engine. It never asks which engine that is.
"""
