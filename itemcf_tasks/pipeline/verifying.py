"""Checks every file of a store, and repairs what can be repaired without running a job."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial

from itemcf_tasks.artifacts.opening import read_run
from itemcf_tasks.errors import DamagedFileError, ItemcfError
from itemcf_tasks.pipeline.plan import saved_plans
from itemcf_tasks.store import checksums, files, layout, ledger, outputs, pointers
from itemcf_tasks.store.ledger import Entry


@dataclass(frozen=True)
class Fault:
    text: str  # a sentence that names the file
    repair: Callable[[], None] | None = None


@dataclass
class Verification:
    """`faults` does the work, and fills in the counts as it goes."""

    store: str
    runs: int = 0
    intermediate_outputs: int = 0
    runs_without_checksums: list[str] = field(default_factory=list)

    def faults(self) -> Iterator[Fault]:
        if layout.check(self.store) is None:
            yield Fault(f"{self.store}/{layout.MARKER} is damaged.", partial(layout.create, self.store))
        yield from self._ledger_faults()
        try:
            entries = ledger.read(self.store)
        except ItemcfError as error:
            yield Fault(f"The runs were not checked: {error}.")
            return
        for uri in pointers.wrong_pointers(self.store, ledger.served(entries)):
            yield Fault(f"{uri} does not point to the served run.", partial(pointers.update, self.store))
        for entry in ledger.runs(entries):
            yield from self._run_faults(entry)
        yield from self._plan_faults()
        yield from self._work_faults()

    def _ledger_faults(self) -> Iterator[Fault]:
        for uri in layout.records_in(f"{self.store}/ledger"):
            copy = ledger.copy_of(uri)
            for checked, other in ((uri, copy), (copy, uri)):
                if not files.exists(checked) or _is_entry(checked):
                    continue
                if _is_entry(other):
                    yield Fault(f"{checked} is damaged.", partial(files.copy, other, checked))
                else:
                    yield Fault(f"{checked} is damaged, and has no sound copy. Delete it, and check `itemcf runs`.")

    def _run_faults(self, entry: Entry) -> Iterator[Fault]:
        self.runs += 1
        try:
            run = read_run(f"{self.store}/{entry.folder}")
        except DamagedFileError as error:
            errors = [error]
        else:
            errors = outputs.damage(run.folder, run.manifest, read_files=True)
            if not run.manifest.checksums:
                self.runs_without_checksums.append(entry.run)
        for found in errors:
            yield Fault(f"{found.uri} {found.fault}. Repeat the run of {entry.day} to rebuild it.")

    def _plan_faults(self) -> Iterator[Fault]:
        readable = saved_plans(self.store)
        for uri in layout.records_in(f"{self.store}/plans"):
            if uri not in readable and not _is_of_format_1(uri):
                yield Fault(f"{uri} is damaged.", partial(files.remove, uri))

    def _work_faults(self) -> Iterator[Fault]:
        work_folders = {self.store} | {plan.work for plan in saved_plans(self.store).values()}
        for work in sorted(work_folders):
            for job_folder in layout.job_folders(work):
                for key in layout.keys_in(job_folder):
                    for attempt in layout.attempts_in(key):
                        yield from self._attempt_faults(attempt)

    def _attempt_faults(self, attempt: str) -> Iterator[Fault]:
        # Neither an attempt that has not committed nor the work of format 1 is ever read.
        if not outputs.is_committed(attempt) or _is_of_format_1(f"{attempt}/{outputs.MANIFEST}"):
            return
        self.intermediate_outputs += 1
        try:
            errors = outputs.damage(attempt, outputs.read_manifest(attempt), read_files=True)
        except DamagedFileError as error:
            errors = [error]
        for found in errors:
            # A file that is shared with an earlier job is reported with that job.
            if found.uri.startswith(f"{attempt}/"):
                yield Fault(f"{found.uri} {found.fault}.", partial(outputs.remove, attempt))


def _is_entry(uri: str) -> bool:
    try:
        files.read_record(uri, Entry)
    except (FileNotFoundError, DamagedFileError):
        return False
    return True


def _is_of_format_1(uri: str) -> bool:
    """Whether this is a plan or a manifest of format 1, which has neither of the fields that format 2 added."""
    try:
        record = checksums.read_record(uri)
    except DamagedFileError:
        return False
    return "code_versions" not in record and "checksums" not in record
