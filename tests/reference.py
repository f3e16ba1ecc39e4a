"""What is computed, stated densely and with no care for speed. It shares no code with the product."""

import math
from collections import Counter

import numpy as np


def _entropy(*counts):
    return sum(count * math.log(sum(counts) / count) for count in counts if count)


def _cosine(x, y):
    size = np.linalg.norm(x) * np.linalg.norm(y)
    return float(x @ y / size) if size and abs(x @ y) > 1e-12 else 0.0


def similarity(measure, x, y):
    both, a, b, n = int(((x != 0) & (y != 0)).sum()), int((x != 0).sum()), int((y != 0).sum()), len(x)
    if measure == "SIMILARITY_LOGLIKELIHOOD":
        ratio = 2 * (_entropy(a, n - a) + _entropy(b, n - b) - _entropy(both, a - both, b - both, n - a - b + both))
        return 0.0 if both * n == a * b else 1 - 1 / (1 + ratio)
    if measure == "SIMILARITY_PEARSON_CORRELATION":
        return _cosine(*(np.where(v != 0, v - v[v != 0].mean(), 0) for v in (x, y)))
    return {
        "SIMILARITY_COOCCURRENCE": both,
        "SIMILARITY_TANIMOTO_COEFFICIENT": both / (a + b - both),
        "SIMILARITY_CITY_BLOCK": 1 / (1 + a + b - 2 * both),
        "SIMILARITY_COSINE": _cosine(x, y),
        "SIMILARITY_EUCLIDEAN_DISTANCE": 1 / (1 + np.linalg.norm(x - y)),
    }[measure]


def best(scored, rows, count):
    """Ties go to the item with more rows, and then to the smaller id."""
    frequency = Counter(row[1] for row in rows)
    return sorted(scored.items(), key=lambda pair: (-np.float32(pair[1]), -frequency[pair[0]], pair[0]))[:count]


def neighbours(rows, measure, count, threshold):
    users = sorted({row[0] for row in rows})
    vectors = {item: np.zeros(len(users)) for _, item, _ in rows}
    for user, item, value in rows:
        vectors[item][users.index(user)] = value
    lists = {}
    for item, x in vectors.items():
        found = {other: similarity(measure, x, y) for other, y in vectors.items() if other != item and (x * y).any()}
        kept = {
            j: float(np.float32(s))
            for j, s in found.items()
            if (s > 0 if threshold is None else np.float32(s) >= threshold)
        }
        lists[item] = best(kept, rows, count)
    return lists


def candidates(rows, lists, scoring, max_prefs):
    """Every score that a user's unseen items get."""
    result = {}
    for user in {row[0] for row in rows}:
        own = {item: value for other, item, value in rows if other == user}
        cut = sorted(map(abs, own.values()), reverse=True)[:max_prefs][-1]
        parts = {}
        for item, value in own.items():
            for other, score in lists[item] if value and abs(value) >= cut else []:
                parts.setdefault(other, []).append((score, value))
        for item, pairs in parts.items():
            total, weight = sum(s * v for s, v in pairs), sum(abs(s) for s, _ in pairs)
            if item not in own and (scoring == "sum" or (len(pairs) > 1 and weight)):
                result[user, item] = total if scoring == "sum" else total / weight
    return result
