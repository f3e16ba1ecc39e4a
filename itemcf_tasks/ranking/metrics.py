"""How well lists foresee held-out events."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from itemcf_tasks import ids
from itemcf_tasks.arrays import Array
from itemcf_tasks.artifacts.recommendations import Model
from itemcf_tasks.artifacts.users import UserBlock
from itemcf_tasks.kernels.sparse import select_rows
from itemcf_tasks.store import tables

_NO_PAIR = -2


@dataclass(frozen=True)
class Truth:
    """The relevant items of the users who count."""

    users: pa.Array
    items: pa.Array
    pairs: Array  # sorted `pair_keys` of positions in the two arrays above

    @staticmethod
    def of(users: pa.Array, items: pa.Array) -> "Truth":
        """From one user and one item for each event."""
        user_ids, rows = ids.distinct(users)
        item_ids, columns = ids.distinct(items)
        return Truth(user_ids, item_ids, _sorted_unique(pair_keys(rows, columns)))

    def holds(self, rows: Array, items: pa.Array) -> Array:
        """Whether each item is relevant to the user at that position."""
        return is_in(pair_keys(rows, ids.find(items, self.items)), self.pairs)

    @property
    def relevant_counts(self) -> Array:
        return np.bincount(self.pairs >> 32, minlength=len(self.users))


def pair_keys(rows: Array, columns: Array) -> Array:
    """One integer for each pair. A column of -1, which stands for an unknown item, gives -1."""
    return rows.astype(np.int64) << 32 | columns.astype(np.int64)


def _sorted_unique(keys: Array) -> Array:
    keys = np.sort(keys)
    return keys[np.diff(keys, prepend=-1) != 0]


def is_in(keys: Array, sorted_keys: Array) -> Array:
    return np.append(sorted_keys, _NO_PAIR)[np.searchsorted(sorted_keys, keys)] == keys


def relevant(model: Model, users: pa.Array, items: pa.Array, allow_seen: bool) -> Truth:
    """Of some later events, those of users whom the model knew, for items that they did not have."""
    paths = model.preferences.blocks
    meaning = model.preferences.scoring.events
    block_of_event = ids.block_of(ids.hashes(users), len(paths))
    item_numbers = ids.find(items, model.index.ids())
    is_relevant = np.zeros(len(users), bool)
    for number in np.unique(block_of_event):
        block = UserBlock.read(paths[number])
        events = np.flatnonzero(block_of_event == number)
        rows = ids.find(users.take(events), block.ids)
        events = events[rows >= 0]
        rows = rows[rows >= 0]
        known_rows = _sorted_unique(rows)
        indptr, entries = select_rows(block.indptr, known_rows)
        seen = pair_keys(np.repeat(known_rows, np.diff(indptr)), block.items[entries])
        if meaning.target:  # Only the target event makes an item seen.
            seen = seen[meaning.is_target(block)[entries]]
        is_relevant[events] = allow_seen | ~is_in(pair_keys(rows, item_numbers[events]), seen)
    return Truth.of(users.filter(is_relevant), items.filter(is_relevant))


def hits(parts: list[str], truth: Truth, k: int) -> Array:
    """(n_users, k) which of each user's first k recommendations are relevant. A user without a list has no hits."""
    is_hit = np.zeros((len(truth.users), k), bool)
    for part in parts:
        lists = pa.concat_tables(tables.read([part], ["user", "item", "rank"])).combine_chunks()
        rows = ids.find(lists["user"].combine_chunks(), truth.users)
        ranks = lists["rank"].to_numpy()
        counts = (rows >= 0) & (ranks <= k)
        is_hit[rows[counts], ranks[counts] - 1] = truth.holds(
            rows[counts], lists["item"].combine_chunks().filter(counts)
        )
    return is_hit


def ndcg(is_hit: Array, relevant_counts: Array) -> Array:
    """(n_users,) from what `hits` gave, and how many items are relevant to each user."""
    k = is_hit.shape[1]
    discounts = 1 / np.log2(np.arange(2, k + 2))
    ideal = np.cumsum(discounts)[np.minimum(relevant_counts, k) - 1]
    return (is_hit * discounts).sum(axis=1) / ideal


def per_user(is_hit: Array, truth: Truth) -> dict[str, Array]:
    """The metrics as trec_eval defines them. Average precision is divided by the number of all the relevant items."""
    relevant_counts = truth.relevant_counts
    precision_at_rank = is_hit.cumsum(axis=1) / np.arange(1, is_hit.shape[1] + 1)
    return {
        "ndcg": ndcg(is_hit, relevant_counts),
        "precision": is_hit.mean(axis=1),
        "recall": is_hit.sum(axis=1) / relevant_counts,
        "map": (is_hit * precision_at_rank).sum(axis=1) / relevant_counts,
        "hit_rate": is_hit.any(axis=1).astype(float),
    }


def margin(values: Array) -> float:
    """Half the width of the 95% confidence interval of the mean over users, by the normal approximation."""
    if len(values) < 2:
        return 1.0
    return float(1.96 * values.std(ddof=1) / np.sqrt(len(values)))


def gini_index(counts: Array) -> float:
    """How unevenly something is spread over the items: 0 if all have the same count, and near 1 if one has it all."""
    if not counts.any():
        return 0.0
    shares_so_far = np.cumsum(np.sort(counts)) / counts.sum()
    return float((len(counts) + 1 - 2 * shares_so_far.sum()) / len(counts))
