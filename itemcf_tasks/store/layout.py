"""Where things are in a store, and which names are ours. docs/store.md describes the format."""

import hashlib
import re

from pydantic import BaseModel

from itemcf_tasks.errors import DamagedFileError, ItemcfError
from itemcf_tasks.store import checksums, files

FORMAT = 2
MARKER = "itemcf.json"
PARTS = (MARKER, "latest.json", "latest/", "ledger/", "plans/", "runs/", "work/")
_OUR_NAMES = (
    r"manifest\.json",
    r"rejected\.csv",
    r"[a-z_]+-\d{5}(-\d+)?\.arrow",
    r"[a-z_]+-\d{5}-[0-9a-f]{16}\.parquet",
    r"[a-z_]+-\d{5}\.input(\.[a-z0-9]+)?",
)
_OUR_FILE = re.compile(rf"\.?({'|'.join(_OUR_NAMES)})(\.[0-9a-f]{{8}}\.draft)?")


class Marker(BaseModel, extra="forbid"):
    """The content of itemcf.json. Every release must be able to read it, so it never gains a field."""

    format: int


def check_place(uri: str) -> None:
    """Refuse to keep a store, or its work, on a file system on which it is not known to be safe."""
    if "://" in uri and not uri.startswith("s3://"):
        raise ItemcfError(
            f"a store and its work cannot be on {uri.partition(':')[0]}://. Use a folder that every machine can "
            "reach, or s3://. With Mahout's commands, name such a place with --temp-dir"
        )


def create(store: str) -> None:
    """Make a store, or bring an existing one's marker up to date."""
    if files.info(store).is_file:
        raise ItemcfError(f"{store} is a file, but a store is a folder")
    # Raising the number of an older store tells an older itemcf that it cannot read the runs to come.
    if not files.exists(f"{store}/{MARKER}") or check(store) != FORMAT:
        files.write_record(f"{store}/{MARKER}", Marker(format=FORMAT).model_dump())


def check(store: str) -> int | None:
    """Refuse a folder that is not a store that we can read. Returns its format, or None if its marker is damaged."""
    if not files.exists(f"{store}/{MARKER}"):
        raise ItemcfError(f"{store} is not an itemcf store: `itemcf run INPUT --output {store}` makes one")
    try:
        found = files.read_record(f"{store}/{MARKER}", Marker).format
    except DamagedFileError:
        # Reading can go on, because each run's manifest states its format too.
        return None
    if found > FORMAT:
        raise ItemcfError(f"{store} has format {found}, and this itemcf reads up to {FORMAT}: upgrade itemcf")
    return found


def work_folder(store: str, temp_dir: str | None) -> str:
    """Stores that share a temporary folder get a part of it each, so that none cleans up another's work."""
    return f"{temp_dir}/itemcf-{hashlib.sha256(store.encode()).hexdigest()[:8]}" if temp_dir else store


def runs_folder(store: str) -> str:
    return f"{store}/runs"


def job_folder(work: str, job: str) -> str:
    """Where a job's intermediate outputs go. `work` is what `work_folder` gave."""
    return f"{work}/work/{job}"


def job_folders(work: str) -> list[str]:
    """The folders of all the jobs that have written here, including those of other releases."""
    return [uri for uri, entry in files.listing(f"{work}/work").items() if not entry.is_file]


def records_in(folder: str) -> list[str]:
    return [uri for uri in files.children(folder) if is_record(uri)]


def keys_in(job_folder: str) -> list[str]:
    return [uri for uri in files.children(job_folder) if is_key(uri)]


def attempts_in(key_folder: str) -> list[str]:
    """The oldest comes first."""
    return [uri for uri in files.children(key_folder) if is_attempt(uri)]


def is_record(uri: str) -> bool:
    """Whether this is the name of a plan or of a ledger entry."""
    return bool(re.fullmatch(r"[0-9a-f]{16}-[0-9a-f]{8}\.json", files.name_of(uri)))


def is_key(uri: str) -> bool:
    return bool(re.fullmatch(r"[0-9a-f]{16}", files.name_of(uri)))


def is_attempt(uri: str) -> bool:
    return bool(re.fullmatch(checksums.ATTEMPT_NAME, files.name_of(uri)))


def is_ours(uri: str) -> bool:
    """Whether a job could have written this file into its attempt's folder."""
    return bool(_OUR_FILE.fullmatch(files.name_of(uri)))
