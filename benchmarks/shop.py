"""What event types and merchandising rules cost, on ten million synthetic events with text ids and many repeats."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from benchmarks.measuring import ours, show
from benchmarks.shapes import FOLDER, Shape, generate

PAIRS = Shape(7_000_000, 300_000, 60_000, 12, 3000, 1.0, 60)
EVENTS = 10_000_000
RULES = {"exclude": "category=c1,c2", "only": "stock=yes", "max_per": "brand=2", "boost": "margin"}


def shop() -> None:
    one_type, three_types, catalogue = files("10M", 1)
    flags = ["--catalog", catalogue]
    plain = ours(one_type, *flags, work={})
    show("10M events of one type", plain)
    typed = ours(three_types, *flags, "--target-event", "buy", work={})
    show("10M events of three types", typed, f"{typed.seconds / plain.seconds:.2f} of one (bar 1.5)")
    ruled = ours(one_type, *flags, work=RULES)
    show("10M events with four rules", ruled, f"{ruled.seconds / plain.seconds:.2f} of none (bar 1.3)")


def files(size: str, share: float) -> list[Path]:
    """The events with one type and with three, and the catalogue. `share` scales the users and the events."""
    paths = [FOLDER / "data" / f"events-{size}-{name}.csv" for name in ("one-type", "three-types", "catalogue")]
    if paths[-1].exists():
        return paths
    draw = np.random.default_rng(2)
    pairs = generate(PAIRS.scaled(share), seed=2)
    count = int(EVENTS * share)
    rows = np.concatenate([np.arange(len(pairs)), draw.integers(0, len(pairs), count - len(pairs))])
    events = pa.table(
        {
            "user": _as_text("customer-", pairs["user"].to_numpy()[rows]),
            "item": _as_text("sku-", pairs["item"].to_numpy()[rows]),
            "timestamp": draw.integers(1_690_000_000, 1_700_000_000, count),
        }
    )
    types = pa.array(["view", "cart", "buy"]).take(draw.choice(3, count, p=[0.8, 0.12, 0.08]))
    items = pc.unique(events["item"])
    catalogue = {
        "item": items,
        "title": items,
        "brand": _as_text("b", draw.zipf(1.5, len(items)) % 300),
        "category": _as_text("c", draw.integers(0, 20, len(items))),
        "stock": np.where(draw.random(len(items)) < 0.8, "yes", "no"),
        "margin": draw.uniform(0.5, 2, len(items)).round(2),
    }
    options = pa.csv.WriteOptions(quoting_style="none", quoting_header="none")
    for table, path in zip([events, events.append_column("event", types), pa.table(catalogue)], paths, strict=True):
        path.parent.mkdir(parents=True, exist_ok=True)
        pa.csv.write_csv(table, path, options)
    return paths


def _as_text(prefix: str, numbers: np.ndarray) -> pa.Array:
    return pc.binary_join_element_wise(prefix, pa.array(numbers).cast(pa.string()), "")
