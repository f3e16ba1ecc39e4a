"""The public data sets, split by the protocol of docs/accuracy.md. Every row has the value 1.

They are read and split here without any of itemcf's code, so that a fault there cannot flatter the figures.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

Parts = tuple[pa.Table, pa.Table]  # for training and for testing


@dataclass(frozen=True)
class DataSet:
    load: Callable[[Path], Parts]  # from the folder of the public sets
    settings: dict = field(default_factory=dict)  # that say what is to be predicted
    validation: str | None = None  # the --split that `tune` is given


def _movietweetings(data: Path) -> pa.Table:
    rows = [line.split("::") for line in (data / "movietweetings/ratings.dat").read_text().splitlines()]
    users, items, _, times = zip(*rows, strict=True)
    return pa.table({"user": pa.array(users).cast(pa.int64()), "item": items, "time": _from_seconds(pa.array(times))})


def _online_retail(data: Path) -> pa.Table:
    types = {"CustomerID": pa.float64(), "StockCode": pa.string(), "InvoiceDate": pa.timestamp("s")}
    options = pa.csv.ConvertOptions(column_types=types, include_columns=[*types, "Quantity"])
    days = sorted((data / "online-retail/by-day").glob("*.csv"))
    rows = pa.concat_tables(pa.csv.read_csv(day, convert_options=options) for day in days)
    rows = rows.filter(pc.field("CustomerID").is_valid() & (pc.field("Quantity") >= 1))
    times = _from_seconds(rows["InvoiceDate"])
    return pa.table({"user": rows["CustomerID"].cast(pa.int64()), "item": rows["StockCode"], "time": times})


def _amazon_beauty(data: Path) -> pa.Table:
    rows = pa.csv.read_csv(data / "amazon-beauty/events.csv")
    return pa.table({"user": rows["user"], "item": rows["item"], "time": _from_seconds(rows["timestamp"])})


def _from_seconds(times: pa.Array) -> pa.Array:
    return times.cast(pa.int64()).cast(pa.timestamp("s", "UTC"))


def _by_time(read: Callable[[Path], pa.Table], data: Path) -> Parts:
    """The test part starts at the 90th percentile of the times."""
    events = read(data)
    times = events["time"].cast(pa.int64()).to_numpy()
    is_test = times >= np.quantile(times, 0.9, method="higher")
    return events.filter(~is_test), events.filter(is_test)


def _last_rows(read: Callable[[Path], pa.Table], data: Path) -> Parts:
    events = read(data).sort_by([("user", "ascending"), ("time", "ascending")])
    is_last = np.diff(events["user"].to_numpy(), append=-1) != 0
    return events.filter(~is_last), events.filter(is_last)


def _as_published(folder: str, data: Path) -> Parts:
    return pa.csv.read_csv(data / folder / "train.csv"), pa.csv.read_csv(data / folder / "test.csv")


def _thinned(load: Callable[[Path], Parts], data: Path) -> Parts:
    train, test = load(data)
    is_kept = np.random.default_rng(20).random(len(train)) < 0.05
    return train.filter(is_kept), test


SETS = {
    "movietweetings": DataSet(partial(_by_time, _movietweetings)),
    "online-retail": DataSet(partial(_by_time, _online_retail)),
    "amazon-beauty": DataSet(partial(_by_time, _amazon_beauty)),
    "amazon-beauty-next": DataSet(partial(_last_rows, _amazon_beauty), validation="last"),
    "lastfm-by-lot": DataSet(partial(_as_published, "lastfm-by-lot")),
    "citeulike": DataSet(partial(_as_published, "citeulike")),
    "anime": DataSet(partial(_as_published, "anime")),
    "taobao": DataSet(partial(_as_published, "taobao"), {"target_event": "buy"}),
    "online-retail-again": DataSet(partial(_by_time, _online_retail), {"allow_seen": True}),
}
# Very sparse data: one training row in twenty of a real set.
THINNED = {
    f"{name}-thinned": DataSet(partial(_thinned, SETS[name].load))
    for name in ("movietweetings", "lastfm-by-lot", "online-retail")
}
