"""The public data sets, split by the protocol of docs/accuracy.md."""

from pathlib import Path

import numpy as np
import pyarrow as pa

from itemcf_tasks.engines import Engine
from itemcf_tasks.evaluation.splits import Split, hold_out, read_events
from itemcf_tasks.settings import Settings

SETS = {
    "movietweetings": "movietweetings/ratings.dat",
    "online-retail": "online-retail/by-day",
    "lastfm": "lastfm/user_artists.dat",
    "ml-latest-small": "ml-latest-small/ratings.csv",
    "filmtrust": "filmtrust",
}
# Very sparse data: one pair in twenty of a real set.
THINNED = {f"{name}, thinned": name for name in ("movietweetings", "lastfm", "online-retail")}


def load(name: str, data: Path, scratch: str, engine: Engine) -> Split:
    source = THINNED.get(name, name)
    events = read_events([str(data / SETS[source])], Settings(), scratch, engine)
    if source == "online-retail":
        events = events.filter(events["value"].to_numpy() >= 1)
    events = events.set_column(2, "value", pa.array(np.ones(len(events), np.float32)))
    if source == "lastfm":
        is_test = (7 * events["user"].to_numpy() + events["item"].to_numpy()) % 5 == 0
        split = Split(events.filter(~is_test), events.filter(is_test), "(7 user + artist) divisible by 5")
    else:
        split = hold_out(events, 0.1, seed=0)
    if name in THINNED:
        timeless = split.train.rename_columns({"time": "moment"}) if "time" in split.train.column_names else split.train
        kept = hold_out(timeless, 0.05, seed=20).test
        split = Split(kept.rename_columns(split.train.column_names), split.test, split.method)
    return split
