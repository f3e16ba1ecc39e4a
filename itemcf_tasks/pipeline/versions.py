"""The version of a job's code, which is part of its key, so that no output of older code hides an upgrade's fix."""

import hashlib
import inspect
from collections.abc import Iterator
from functools import cache
from importlib.resources import files
from importlib.resources.abc import Traversable
from pathlib import Path

from itemcf_tasks.pipeline.graph import Job
from itemcf_tasks.settings import MEASURES, Settings
from itemcf_tasks.settings.similarity import MeasureSettings

# The code that the jobs share. Nothing else in the package can change what a job writes.
SHARED_CODE = ("artifacts", "kernels", "ranking", "ratings", "settings", "ids.py", "measures.py", "moments.py")


def code_version(job: Job, settings: Settings) -> str:
    """A digest of the source, so that nobody has to remember to raise a number."""
    digest = hashlib.sha256(_shared_digest())
    for module in (job.module, *job.calls):
        digest.update(_job_source(module))
    if issubclass(job.settings, MeasureSettings) and settings.similarity_classname not in MEASURES:
        from itemcf_tasks.measures import load_measure  # This brings in Numba.

        digest.update(Path(inspect.getfile(type(load_measure(settings)))).read_bytes())
    return digest.hexdigest()[:16]


@cache
def _job_source(module: str) -> bytes:
    return files("itemcf_tasks.jobs").joinpath(f"{module}.py").read_bytes()


@cache
def _shared_digest() -> bytes:
    digest = hashlib.sha256()
    for name in SHARED_CODE:
        for source in _sources(files("itemcf_tasks").joinpath(name)):
            digest.update(source)
    return digest.digest()


def _sources(place: Traversable) -> Iterator[bytes]:
    if place.is_dir():
        for child in sorted(place.iterdir(), key=lambda child: child.name):
            yield from _sources(child)
    elif place.name.endswith(".py"):
        yield place.read_bytes()
