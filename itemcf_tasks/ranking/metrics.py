"""How well lists foresee held-out events."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from itemcf_tasks import ids
from itemcf_tasks.arrays import Array
from itemcf_tasks.artifacts import blocks
from itemcf_tasks.kernels.sparse import positions
from itemcf_tasks.store import tables
from itemcf_tasks.store.outputs import Output


@dataclass(frozen=True)
class Truth:
    """The relevant items of the users who count."""

    users: pa.Array
    items: pa.Array
    pairs: Array  # sorted, each as `user << 32 | item` of positions in the above

    @staticmethod
    def of(users: pa.Array, items: pa.Array) -> "Truth":
        (users, rows), (items, columns) = ids.distinct(users), ids.distinct(items)
        return Truth(users, items, _sorted_unique(_pairs(rows, columns)))

    def holds(self, rows: Array, items: pa.Array) -> Array:
        return _is_in(_pairs(rows, ids.find(items, self.items)), self.pairs)


def _pairs(rows: Array, columns: Array) -> Array:
    """A column of -1, which stands for an unknown item, gives -1."""
    return rows.astype(np.int64) << 32 | columns.astype(np.int64)


def _sorted_unique(keys: Array) -> Array:
    keys = np.sort(keys)
    return keys[np.diff(keys, prepend=-1) != 0]


def _is_in(keys: Array, ordered: Array) -> Array:
    return np.append(ordered, -2)[np.searchsorted(ordered, keys)] == keys


def relevant(run: Output, users: pa.Array, items: pa.Array, allow_seen: bool) -> Truth:
    """Of some later events, those of users whom the run knew, for items that they did not have."""
    homes = ids.block_of(ids.hashes(users), len(run.files["users"]))
    numbers, keep = ids.find(items, blocks.read(run.file("index"))["ids"]), np.zeros(len(users), bool)
    for home in np.unique(homes):
        block, events = blocks.read(run.files["users"][home]), np.flatnonzero(homes == home)
        rows = ids.find(users.take(events), block["ids"])
        events, rows = events[rows >= 0], rows[rows >= 0]
        known = _sorted_unique(rows)
        indptr, entries = positions(block["indptr"], known)
        seen = _pairs(np.repeat(known, np.diff(indptr)), block["items"][entries])
        keep[events] = allow_seen | ~_is_in(_pairs(rows, numbers[events]), seen)
    return Truth.of(users.filter(keep), items.filter(keep))


def hits(parts: list[str], truth: Truth, k: int) -> Array:
    """For each user of the truth, which of the first k recommendations are relevant. No list has no hits."""
    found = np.zeros((len(truth.users), k), bool)
    for part in parts:
        lists = pa.concat_tables(tables.read([part], ["user", "item", "rank"])).combine_chunks()
        rows, ranks = ids.find(lists["user"].combine_chunks(), truth.users), lists["rank"].to_numpy()
        wanted = (rows >= 0) & (ranks <= k)
        found[rows[wanted], ranks[wanted] - 1] = truth.holds(
            rows[wanted], lists["item"].combine_chunks().filter(wanted)
        )
    return found


def per_user(found: Array, truth: Truth) -> dict[str, Array]:
    """The metrics as trec_eval defines them, with average precision divided by all the relevant items."""
    k, wanted = found.shape[1], np.bincount(truth.pairs >> 32, minlength=len(found))
    discounts = 1 / np.log2(np.arange(2, k + 2))
    return {
        "ndcg": found @ discounts / np.cumsum(discounts)[np.minimum(wanted, k) - 1],
        "precision": found.mean(axis=1),
        "recall": found.sum(axis=1) / wanted,
        "map": (found * found.cumsum(axis=1) / np.arange(1, k + 1)).sum(axis=1) / wanted,
        "hit_rate": found.any(axis=1).astype(float),
    }


def margin(values: Array) -> float:
    """Half the width of the mean's 95% confidence interval over users, by the normal approximation."""
    return float(1.96 * values.std(ddof=1) / np.sqrt(len(values))) if len(values) > 1 else 1.0
