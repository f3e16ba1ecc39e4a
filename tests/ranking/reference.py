"""The default ranking as docs/accuracy.md states it, with dense matrices. It shares no code with the product."""

import math
from dataclasses import dataclass

import numpy as np

DAY = 86400


@dataclass
class Data:
    users: list
    items: list
    liked: np.ndarray  # (users, items)
    seen: np.ndarray
    times: np.ndarray

    @classmethod
    def of(cls, rows, min_rating):
        """`rows` are (user, item, rating, time), with no pair twice."""
        users = sorted({row[0] for row in rows})
        items = sorted({row[1] for row in rows})
        data = cls(users, items, *np.zeros((3, len(users), len(items))))
        for user, item, rating, time in rows:
            cell = users.index(user), items.index(item)
            data.liked[cell] = rating >= min_rating
            data.seen[cell] = 1
            data.times[cell] = time
        return data

    def user_weights(self):
        lengths = self.liked.sum(axis=1)
        weights = np.maximum(lengths, 1) ** -0.5
        return weights * lengths.sum() / (weights @ lengths)

    def by_id(self, matrix, row_ids, keep):
        return {(row_ids[row], self.items[column]): matrix[row, column] for row, column in np.argwhere(keep)}


def similarities(data):
    weights = np.ceil(data.user_weights() * 1024) / 1024
    weighted = data.liked.T @ (weights[:, None] * data.liked)
    shared = data.liked.T @ data.liked
    counts = data.liked.sum(axis=0)
    result = weighted * (1 - 0.99 / np.maximum(shared, 1)) / np.outer(np.maximum(counts, 1) ** 0.5, (counts + 1) ** 0.5)
    np.fill_diagonal(result, 0)
    return result


def gram(data):
    return data.liked.T @ (data.user_weights()[:, None] * data.liked)


def ridge_weights(data, is_kept, ridge):
    """Each column is solved exactly, on the rows that the similarity matrix kept for it."""
    products = gram(data)
    penalised = products + np.diag(ridge + 1.2 * np.diag(products))
    weights = np.zeros_like(products)
    for column in range(len(data.items)):
        rows = np.flatnonzero(is_kept[:, column])
        weights[rows, column] = np.linalg.solve(penalised[np.ix_(rows, rows)], products[rows, column])
    return weights


def scores(data, is_kept, ridge, values):
    """Each user's personal score for each item, and each item's prior."""
    counts = data.liked.sum(axis=0)
    clock = np.sort(data.times.max(axis=1))[-min(20, math.ceil(len(data.users) / 4))]
    heat = (data.liked * 0.5 ** (np.maximum(clock - data.times, 0) / (values["half_life"] * DAY))).sum(axis=0)
    r = heat.sum() / counts.sum()
    trend = (heat + max(30 * r, 1)) / (r * counts + max(30 * r, 1))

    products = gram(data)
    unfitted = is_kept * products / (np.diag(products) + ridge)[:, None]
    weights = values["fitted_share"] * ridge_weights(data, is_kept, ridge) + (1 - values["fitted_share"]) * unfitted
    popularity = np.maximum(counts, 1)
    weights *= np.outer(
        popularity ** values["source_boost"],
        popularity ** -values["popularity_damping"] * trend ** values["trend_boost"],
    )

    newer = (data.seen[:, None, :] * (data.times[:, None, :] > data.times[:, :, None])).sum(axis=2)
    histories = data.liked * (0.5 ** (newer / values["recency"]) + 0.12)
    typical_weight = counts @ weights.max(axis=1) / counts.sum()
    shared_users = counts @ (unfitted.max(axis=1) * (counts + ridge)) / counts.sum()
    doubt = 1 + 2500 * (heat.max() / heat.sum()) / max(shared_users, 1) ** 2
    return histories, weights, values["trend_prior"] * typical_weight * doubt * heat / heat.max()
