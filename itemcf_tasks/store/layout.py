"""Where things are in a store, and which names are ours. docs/store.md describes the format."""

import hashlib
import re

from itemcf_tasks.errors import ItemcfError
from itemcf_tasks.store import files

FORMAT = 1
MARKER = "itemcf.json"
PARTS = (MARKER, "latest.json", "latest/", "ledger/", "plans/", "runs/", "work/")
_OUR_FILE = re.compile(
    r"\.?(manifest\.json|rejected\.csv|[a-z]+-\d{5}(\.arrow|\.input(\.gz)?|-[0-9a-f]{16}\.parquet)|[a-z]+-\d{5}-\d+\.arrow)"
    r"(\.[0-9a-f]{8}\.draft)?"
)


def create(store: str) -> None:
    if files.info(store).is_file:
        raise ItemcfError(f"{store} is a file, but a store is a folder")
    if files.exists(f"{store}/{MARKER}"):
        check(store)
    else:
        files.write_json(f"{store}/{MARKER}", {"format": FORMAT})


def check(store: str) -> None:
    if not files.exists(f"{store}/{MARKER}"):
        raise ItemcfError(f"{store} is not an itemcf store: `itemcf run INPUT --output {store}` makes one")
    if (found := files.read_json(f"{store}/{MARKER}")["format"]) > FORMAT:
        raise ItemcfError(f"{store} has format {found}, and this itemcf reads up to {FORMAT}: upgrade itemcf")


def work_folder(store: str, temp_dir: str | None) -> str:
    """Stores that share a temporary folder get a part of it each, so that none cleans up another's work."""
    return f"{temp_dir}/itemcf-{hashlib.sha256(store.encode()).hexdigest()[:8]}" if temp_dir else store


def job_folder(home: str, job: str) -> str:
    return f"{home}/runs" if job == "publish" else f"{home}/work/{job}"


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
