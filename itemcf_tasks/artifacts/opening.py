"""Opens the run in a folder of the store, whichever release wrote it."""

from itemcf_tasks.artifacts import format1
from itemcf_tasks.artifacts.base import Output, load
from itemcf_tasks.artifacts.run import PublishedRun
from itemcf_tasks.errors import ItemcfError
from itemcf_tasks.store import files, outputs
from itemcf_tasks.store.ledger import Entry
from itemcf_tasks.store.outputs import Manifest

RunOutput = Output[PublishedRun]


def read_run(folder: str) -> RunOutput:
    """The run as its manifest describes it, with no check of its files."""
    content = files.read_json(f"{folder}/{outputs.MANIFEST}")
    manifest = format1.upgrade(folder, content) if content["format"] == 1 else Manifest.model_validate(content)
    return load(folder, manifest, PublishedRun)


def whole_run(folder: str) -> RunOutput | None:
    """The run, if it is committed and all its files are there."""
    try:
        run = read_run(folder)
    except (FileNotFoundError, ValueError):
        return None
    return run if outputs.is_whole(folder, run.manifest) else None


def open_run(folder: str) -> RunOutput:
    if run := whole_run(folder):
        return run
    raise ItemcfError(f"files of the run in {folder} are missing or damaged: run it again, or use `itemcf rollback`")


def newest_whole(store: str, entries: list[Entry]) -> tuple[Entry, RunOutput] | None:
    """The last of these entries whose run is whole, so that a damaged run does not block those after it."""
    for entry in reversed(entries):
        if run := whole_run(f"{store}/{entry.folder}"):
            return entry, run
    return None
