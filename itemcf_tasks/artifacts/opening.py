"""Opens the run in a folder of the store, whichever release wrote it."""

from pydantic import ValidationError

from itemcf_tasks.artifacts import format1
from itemcf_tasks.artifacts.base import Output, load
from itemcf_tasks.artifacts.run import PublishedRun
from itemcf_tasks.errors import DamagedFileError, ItemcfError
from itemcf_tasks.store import checksums, layout, outputs
from itemcf_tasks.store.ledger import Entry
from itemcf_tasks.store.outputs import Manifest

RunOutput = Output[PublishedRun]


def read_run(folder: str) -> RunOutput:
    """The run as its manifest describes it, with no check of its files."""
    uri = f"{folder}/{outputs.MANIFEST}"
    try:
        content = checksums.read_record(uri)
    except FileNotFoundError:
        raise DamagedFileError(uri, "is missing") from None
    try:
        if content["format"] > layout.FORMAT:
            raise ItemcfError(f"the run in {folder} has format {content['format']}: upgrade itemcf")
        manifest = format1.upgrade(folder, content) if content["format"] == 1 else Manifest.model_validate(content)
        return load(folder, manifest, PublishedRun)
    except (KeyError, ValidationError):
        raise DamagedFileError(uri) from None


def open_run(folder: str) -> RunOutput:
    """The run, if all its files are there at their full size. Each file's checksum is checked when it is read."""
    return _undamaged_run(folder, read_files=False)


def verified_run(folder: str) -> RunOutput:
    """The run, after all its files have been read and found to match their checksums."""
    return _undamaged_run(folder, read_files=True)


def _undamaged_run(folder: str, read_files: bool) -> RunOutput:
    run = read_run(folder)
    faults = outputs.damage(folder, run.manifest, read_files)
    if faults:
        raise faults[0]
    return run


def whole_run(folder: str) -> RunOutput | None:
    """As `open_run`, but None in place of an error."""
    try:
        return open_run(folder)
    except DamagedFileError:
        return None


def newest_whole(store: str, entries: list[Entry]) -> tuple[Entry, RunOutput] | None:
    """The last of these entries whose run is whole, so that a damaged run does not block those after it."""
    for entry in reversed(entries):
        if run := whole_run(f"{store}/{entry.folder}"):
            return entry, run
    return None
