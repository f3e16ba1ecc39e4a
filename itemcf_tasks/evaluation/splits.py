"""Divides events into a part to learn from and a part to foresee."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from itemcf_tasks import ids
from itemcf_tasks.engines import Engine
from itemcf_tasks.errors import ItemcfError
from itemcf_tasks.kernels.hashing import hash_pairs
from itemcf_tasks.moments import from_micros
from itemcf_tasks.pipeline.plan import Request, make_plan
from itemcf_tasks.pipeline.runner import run_job
from itemcf_tasks.settings import Settings
from itemcf_tasks.store import files


@dataclass(frozen=True)
class Split:
    train: pa.Table  # user, item, value and perhaps time
    test: pa.Table
    method: str

    def write_train(self, uri: str) -> str:
        with files.create(uri) as sink:
            pq.write_table(self.train, sink, compression="none", use_dictionary=False)
        return uri


def read_events(inputs: list[str], settings: Settings, scratch: str, engine: Engine) -> pa.Table:
    request = Request(
        input=inputs, store=scratch, settings=settings.model_copy(update={"window": None, "temp_dir": None})
    )
    events = run_job(make_plan(request, engine), "readRatings", engine).output
    return pa.concat_tables(events.artifact.rows())


def hold_out(events: pa.Table, share: float, seed: int) -> Split:
    """By one cut in time for everybody, so that nothing is learnt from the future. Without times, by lot."""
    if "time" in events.column_names:
        times = events["time"].cast(pa.int64()).to_numpy()
        cut = int(np.quantile(times, 1 - share, method="higher"))
        is_test, method = times >= cut, f"events from {from_micros(cut):%Y-%m-%d %H:%M:%S} UTC on"
    else:  # the lot falls on the pair, so that its repeats stay together
        lots, rows = np.empty(len(events), np.uint64), np.arange(len(events) + 1)
        users, items = (ids.hashes(events[name].combine_chunks()) for name in ("user", "item"))
        hash_pairs(rows, rows[:-1].astype(np.uint32), users, items, ~seed, lots)
        is_test, method = lots < np.uint64(share * 2**64), f"{share:.0%} of the pairs, drawn with seed {seed}"
    if is_test.all() or not is_test.any():
        raise ItemcfError(f"holding out {method} leaves a part of the {len(events):,} rows empty: change --test-share")
    return Split(events.filter(~is_test), events.filter(is_test), method)


def for_clean_events(settings: Settings) -> dict[str, Any]:
    """Changes to the settings for reading events that have already been read once."""
    reading = "transpose user_column item_column rating_column time_column event_column event_weights time_format"
    changes = {name: Settings.model_fields[name].default for name in [*reading.split(), "start_phase", "end_phase"]}
    is_largest = settings.event_weights and settings.repeats == "latest"
    return changes | {"temp_dir": None, "repeats": "largest" if is_largest else settings.repeats}
