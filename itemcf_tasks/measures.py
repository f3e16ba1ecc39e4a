"""Similarity measures. Each weighs the ratings, takes a norm of each item, and finishes a dot product."""

import math
import pkgutil
from dataclasses import dataclass

import numpy as np

from itemcf_tasks.arrays import Array
from itemcf_tasks.errors import ItemcfError
from itemcf_tasks.kernels.sparse import row_sums
from itemcf_tasks.settings import MEASURES, Settings


@dataclass(frozen=True)
class ItemVectors:
    """The ratings of some items, one item after the other."""

    indptr: Array
    values: Array
    trends: Array  # each item's time-decayed count over its count

    @property
    def counts(self) -> Array:
        return np.diff(self.indptr)

    def sums(self, values: Array) -> Array:
        """Each item's total of an array that has a number for every rating."""
        return row_sums(self.indptr, values)


class Measure:
    """Subclass this for a measure of your own. Only `similarity` is required."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings

    def weights(self, items: ItemVectors) -> Array:
        """What each rating brings to the dot products."""
        return items.values

    def norms(self, items: ItemVectors, weights: Array) -> Array:
        """A number for each item, passed to `similarity` as `a` and `b`."""
        return items.sums(np.square(weights, dtype=np.float64))

    def neighbour_norms(self, items: ItemVectors, norms: Array) -> Array:
        """A different `b`, for a measure that is not symmetric."""
        return norms

    def user_weights(self, lengths: Array) -> Array:
        """A factor on each user's part of the dot products."""
        return np.ones(len(lengths))

    def constants(self, num_users: int) -> Array:
        return np.array([num_users], np.float64)

    @staticmethod
    def similarity(dot: float, a: float, b: float, constants: Array) -> float:
        """How similar the neighbour with norm `b` is to the item with norm `a`. Numba compiles this."""
        raise NotImplementedError


class Counting(Measure):
    """The dot product counts the shared users, and a norm counts an item's users."""

    def weights(self, items: ItemVectors) -> Array:
        return np.ones_like(items.values)

    def norms(self, items: ItemVectors, weights: Array) -> Array:
        return items.counts


class CooccurrenceCount(Counting):
    @staticmethod
    def similarity(dot: float, a: float, b: float, constants: Array) -> float:
        return dot


class TanimotoCoefficient(Counting):
    @staticmethod
    def similarity(dot: float, a: float, b: float, constants: Array) -> float:
        return dot / (a + b - dot)


class CityBlock(Counting):
    @staticmethod
    def similarity(dot: float, a: float, b: float, constants: Array) -> float:
        return 1 / (1 + a + b - 2 * dot)


class Loglikelihood(Counting):
    def constants(self, num_users: int) -> Array:
        """x ln x of every possible count, so that no pair takes a logarithm."""
        counts = np.arange(num_users + 1.0)
        return counts * np.log(np.maximum(counts, 1))

    @staticmethod
    def similarity(dot: float, a: float, b: float, constants: Array) -> float:
        x, users = constants, np.uint64(len(constants) - 1)
        both, of_a, of_b = np.uint64(np.int64(dot)), np.uint64(np.int64(a)), np.uint64(np.int64(b))
        cells = x[both] + x[of_a - both] + x[of_b - both] + x[users + both - of_a - of_b]
        margins = x[of_a] + x[users - of_a] + x[of_b] + x[users - of_b]
        ratio = 2 * (cells + x[users] - margins)
        return ratio / (1 + ratio) if ratio > 4e-15 * x[users] else 0.0  # less is the rounding of independence


class Cosine(Measure):
    def norms(self, items: ItemVectors, weights: Array) -> Array:
        lengths = np.sqrt(super().norms(items, weights))
        return np.divide(1, lengths, out=np.zeros_like(lengths), where=lengths > 0)

    @staticmethod
    def similarity(dot: float, a: float, b: float, constants: Array) -> float:
        cosine = dot * (a * b)
        return cosine if abs(cosine) > 1e-14 else 0.0  # less is the rounding of a sum that cancels


class PearsonCorrelation(Cosine):
    def weights(self, items: ItemVectors) -> Array:
        means = items.sums(items.values) / np.maximum(items.counts, 1)
        return items.values - np.repeat(means, items.counts)


class EuclideanDistance(Measure):
    @staticmethod
    def similarity(dot: float, a: float, b: float, constants: Array) -> float:
        return 1 / (1 + math.sqrt(max(a + b - 2 * dot, 0.0)))


class Damped(Counting):
    """Shared users, with heavy users and popular items damped and trending neighbours raised."""

    def user_weights(self, lengths: Array) -> Array:
        """Scaled so that the typical rating's user counts 1, which is the unit of the shrinkage."""
        weights = np.maximum(lengths, 1.0) ** -self.settings.user_damping
        return weights * (lengths.sum() / ((weights * lengths).sum() or 1))

    def norms(self, items: ItemVectors, weights: Array) -> Array:
        return np.maximum(items.counts, 1.0) ** -self.settings.item_damping

    def neighbour_norms(self, items: ItemVectors, norms: Array) -> Array:
        boost = items.trends**self.settings.trend_boost
        return np.maximum(items.counts, 1.0) ** -self.settings.neighbour_damping * boost

    def constants(self, num_users: int) -> Array:
        return np.array([self.settings.shrinkage])

    @staticmethod
    def similarity(dot: float, a: float, b: float, constants: Array) -> float:
        return (dot - constants[0]) * (a * b)


def load_measure(settings: Settings) -> Measure:
    name = settings.similarity_classname
    try:
        found = globals()[MEASURES[name]] if name in MEASURES else pkgutil.resolve_name(name)
    except (ImportError, AttributeError) as error:
        raise ItemcfError(f"cannot load the measure {name}: {error}. Put its module on PYTHONPATH") from None
    if not (isinstance(found, type) and issubclass(found, Measure)) or found.similarity is Measure.similarity:
        raise ItemcfError(f"{name} must subclass itemcf_tasks.measures.Measure and define `similarity`")
    return found(settings)
