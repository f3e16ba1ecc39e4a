"""Where things are in a store, and which names are ours. docs/store.md describes the format."""

import hashlib
import re

from itemcf_tasks.errors import ItemcfError
from itemcf_tasks.store import files

FORMAT = 2
MARKER = "itemcf.json"
PARTS = (MARKER, "latest.json", "latest/", "ledger/", "plans/", "runs/", "work/")
_OUR_FILE = re.compile(
    r"\.?(manifest\.json|rejected\.csv|[a-z]+-\d{5}(\.arrow|\.input(\.gz)?|-[0-9a-f]{16}\.parquet)|[a-z]+-\d{5}-\d+\.arrow)"
    r"(\.[0-9a-f]{8}\.draft)?"
)


def create(store: str) -> None:
    if files.info(store).is_file:
        raise ItemcfError(f"{store} is a file, but a store is a folder")
    # Raising the number of an older store tells an older itemcf that it cannot read the runs to come.
    if not files.exists(f"{store}/{MARKER}") or check(store) < FORMAT:
        files.write_json(f"{store}/{MARKER}", {"format": FORMAT})


def check(store: str) -> int:
    """The store's format, if it is one that can be read."""
    if not files.exists(f"{store}/{MARKER}"):
        raise ItemcfError(f"{store} is not an itemcf store: `itemcf run INPUT --output {store}` makes one")
    if (found := files.read_json(f"{store}/{MARKER}")["format"]) > FORMAT:
        raise ItemcfError(f"{store} has format {found}, and this itemcf reads up to {FORMAT}: upgrade itemcf")
    return int(found)


def work_folder(store: str, temp_dir: str | None) -> str:
    """Stores that share a temporary folder get a part of it each, so that none cleans up another's work."""
    return f"{temp_dir}/itemcf-{hashlib.sha256(store.encode()).hexdigest()[:8]}" if temp_dir else store


def runs_folder(store: str) -> str:
    return f"{store}/runs"


def job_folder(work: str, job: str) -> str:
    """Where a job's intermediate outputs go. `work` is what `work_folder` gave."""
    return f"{work}/work/{job}"


def is_record(uri: str) -> bool:
    """Whether this is the name of a plan or of a ledger entry."""
    return bool(re.fullmatch(r"[0-9a-f]{16}-[0-9a-f]{8}\.json", files.name_of(uri)))


def is_key(uri: str) -> bool:
    return bool(re.fullmatch(r"[0-9a-f]{16}", files.name_of(uri)))


def is_attempt(uri: str) -> bool:
    return bool(re.fullmatch(r"\d{8}T\d{12}-[0-9a-f]{6}", files.name_of(uri)))


def is_ours(uri: str) -> bool:
    """Whether a job could have written this file into its attempt's folder."""
    return bool(_OUR_FILE.fullmatch(files.name_of(uri)))
