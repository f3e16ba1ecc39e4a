"""Seeded synthetic ratings: log-normal user lengths, power-law item popularity, half stars, ids in no order."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

FOLDER = Path(".bench").absolute()


@dataclass(frozen=True)
class Shape:
    ratings: int
    users: int
    items: int
    median_length: int
    longest: int
    exponent: float  # the item of rank r is drawn in proportion to (r + offset) ** -exponent
    offset: float

    def scaled(self, factor: float) -> "Shape":
        return replace(self, ratings=int(self.ratings * factor), users=int(self.users * factor))


MOVIES = Shape(25_000_000, 162_000, 59_000, 65, 6100, 2.1, 520)
SHAPES = {
    "movies-1M": Shape(1_000_000, 6500, 11_000, 78, 2100, 2.6, 320),
    "movies-2.5M": MOVIES.scaled(0.1),
    "movies-25M": MOVIES,
    "shop-20M": Shape(20_000_000, 2_000_000, 800_000, 5, 3400, 0.8, 35),
}


def generate(shape: Shape, seed: int = 1, item_ids: np.ndarray | None = None) -> pa.Table:
    draw = np.random.default_rng(seed)
    spread = np.sqrt(2 * np.log(shape.ratings / shape.users / shape.median_length))
    lengths = np.minimum(draw.lognormal(np.log(shape.median_length), spread, shape.users), shape.longest)
    lengths = np.clip(np.rint(lengths * shape.ratings / lengths.sum()), 1, shape.longest).astype(np.int64)
    odds = np.cumsum((np.arange(shape.items) + shape.offset) ** -shape.exponent)
    pairs = np.concatenate(
        [_pairs(part, lengths[part], odds, draw) for part in np.array_split(np.arange(shape.users), 200)]
    )
    if item_ids is None:
        item_ids = draw.permutation(3 * shape.items)
    columns = {
        "user": (pairs >> 32) + 1,
        "item": item_ids[pairs & 0xFFFFFFFF] + 1,
        "rating": np.clip(np.rint(draw.normal(7, 2, len(pairs))), 1, 10) / 2,
        "timestamp": draw.integers(1_600_000_000, 1_700_000_000, len(pairs)),
    }
    return pa.table(columns)


def _pairs(users: np.ndarray, lengths: np.ndarray, odds: np.ndarray, draw: np.random.Generator) -> np.ndarray:
    """Draw until every user has that many different items."""
    pairs, missing = np.empty(0, np.int64), lengths
    while missing.any():
        items = np.searchsorted(odds, draw.random(missing.sum()) * odds[-1])
        pairs = np.sort(np.concatenate([pairs, np.repeat(users, missing) << 32 | items]))
        pairs = pairs[np.diff(pairs, prepend=-1) != 0]
        missing = lengths - np.bincount((pairs >> 32) - users[0], minlength=len(users))
    return pairs


def _varied(table: pa.Table, variant: str) -> pa.Table:
    if variant == "by-time":
        return table.take(np.argsort(table["timestamp"].to_numpy()))
    if variant == "text-ids":
        for k, prefix in enumerate(("user-", "sku-")):
            texts = pc.binary_join_element_wise(prefix, table.column(k).cast(pa.string()), "")
            table = table.set_column(k, table.column_names[k], texts)
    if variant == "skewed":  # one user with 500,000 items, and one item that everybody has
        users, items = (pc.unique(table[name]).to_numpy() for name in ("user", "item"))
        user = np.concatenate([np.zeros(500_000, np.int64), users])
        item = np.concatenate([items[:500_000], np.zeros(len(users), np.int64)])
        extra = [user, item, np.full(len(user), 4.0), np.full(len(user), 1_650_000_000)]
        return pa.concat_tables([table, pa.table(extra, table.column_names)])
    return table


def folder_of(name: str, parts: int) -> Path:
    """This many times the shape's users, over the same items, in a file each. That needs the memory of only one."""
    folder = FOLDER / "data" / f"{name}-times-{parts}"
    shape = SHAPES[name]

    def write_part(part: int) -> None:
        path = folder / f"part-{part:03}.csv"
        if not path.exists():
            table = generate(shape, seed=part, item_ids=np.random.default_rng(0).permutation(3 * shape.items))
            _write(table.set_column(0, "user", pc.add(table["user"], part * shape.users)), path)

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(write_part, range(parts)))
    return folder


def csv_of(name: str, variant: str = "") -> Path:
    path = FOLDER / "data" / f"{name}{variant and '-'}{variant}.csv"
    if not path.exists():
        _write(_varied(generate(SHAPES[name]), variant), path)
    return path


def _write(table: pa.Table, path: Path) -> None:
    print(f"Writing synthetic {path.name}", flush=True)
    path.parent.mkdir(parents=True, exist_ok=True)
    options = pa.csv.WriteOptions(quoting_style="none", quoting_header="none")
    pa.csv.write_csv(table, path.with_suffix(".draft"), options)
    path.with_suffix(".draft").rename(path)
