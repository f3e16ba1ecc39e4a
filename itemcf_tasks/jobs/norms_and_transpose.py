"""normsAndTranspose: each item's norms, and the measure's weights by user, in blocks of consecutive items."""

from functools import partial
from itertools import pairwise

import numpy as np

from itemcf_tasks.arrays import Array
from itemcf_tasks.artifacts import blocks
from itemcf_tasks.errors import ItemcfError
from itemcf_tasks.jobs.step import Step
from itemcf_tasks.kernels.sparse import Csr, offsets, places_of, scatter, split, tally
from itemcf_tasks.measures import ItemVectors, Measure, load_measure
from itemcf_tasks.settings import Settings
from itemcf_tasks.store.outputs import Output, Result

TREND_FLOOR = 0.05  # so that an item without recent events keeps some weight


def run(step: Step) -> Result:
    vectors = step.inputs["toItemVectors"]
    bounds, sizes = vectors.facts["bounds"], np.array(vectors.facts["sizes"])
    head, limit = bounds.index(vectors.facts["head"]), min(16 * step.settings.block_ratings, 2**31)
    cuts = split(sizes[:head], limit)[:-1] + [head + cut for cut in split(sizes[head:], limit)]
    columns = step.paths("columns", len(cuts) - 1)
    places = step.paths("places", head)
    step.engine.map(partial(_transpose, vectors, step.settings, places), zip(pairwise(cuts), columns, strict=True))

    lengths, rows = np.zeros(vectors.facts["users"], np.int64), 0
    norms: dict[str, list[Array]] = {"as_item": [], "as_neighbour": []}
    for block in map(blocks.read, columns):
        lengths += np.diff(block["indptr"])
        rows += int(np.count_nonzero(block["counts"]))
        for name, arrays in norms.items():
            arrays.append(block[name].copy())
    factors = np.asarray(load_measure(step.settings).user_weights(lengths), np.float64)
    table = {name: np.concatenate(arrays) for name, arrays in norms.items()}
    blocks.write(step.path("norms"), table | {"user_weights": factors[: 0 if (factors == 1).all() else None]})
    return Result(
        {"ROWS": rows},
        vectors.files | {"columns": columns, "places": places, "norms": [step.path("norms")]},
        vectors.facts | {"column_bounds": [bounds[cut] for cut in cuts], "pairs": int(lengths @ (lengths + 1)) // 2},
    )


def weigh(source: Output, stripe: int, measure: Measure) -> tuple[ItemVectors, Csr]:
    """A stripe's ratings, and its weights: float32 wherever that holds them exactly."""
    ratings = blocks.read_matrix(source.files["stripes"][stripe])
    start, stop = source.facts["bounds"][stripe : stripe + 2]
    stats, trends = blocks.read(source.file("items")), np.ones(stop - start)
    if source.facts["is_timed"]:
        trends = (stats["heat"][start:stop] + TREND_FLOOR) / np.maximum(stats["counts"][start:stop], 1)
    items = ItemVectors(ratings.indptr, ratings.values, trends)
    weights = _sized(measure.weights(items), len(ratings.values), "weights")
    narrow = weights.astype(np.float32, copy=False)
    is_exact = narrow is weights or np.array_equal(narrow, weights)
    return items, ratings._replace(values=narrow if is_exact else weights.astype(np.float64, copy=False))


def _sized(array: Array, size: int, method: str) -> Array:
    if np.shape(array) != (size,):  # a kernel would read past its end
        raise ItemcfError(f"the measure's {method} gave the shape {np.shape(array)}, not ({size},)")
    return np.ascontiguousarray(array)


def _transpose(vectors: Output, settings: Settings, places: list[str], task: tuple[tuple[int, int], str]) -> None:
    (first, last), target = task
    measure, bounds, users = load_measure(settings), vectors.facts["bounds"], vectors.facts["users"]
    lengths = np.zeros(users, np.int64)
    for path in vectors.files["stripes"][first:last]:
        lengths += tally(blocks.read(path)["columns"], users)
    indptr = offsets(lengths)
    columns = np.empty(indptr[-1], np.uint16 if bounds[last] - bounds[first] < 1 << 16 else np.uint32)
    values, cursors, norms = np.zeros(indptr[-1], np.float32), indptr.astype(np.uint64), []
    for stripe in range(first, last):
        items, weights = weigh(vectors, stripe, measure)
        values = values.astype(np.promote_types(values.dtype, weights.values.dtype), copy=False)
        if stripe < len(places):  # in the head, an item meets what comes before its own place in each user's row
            landed = np.empty(len(weights.columns), np.uint32)
            places_of(weights.columns, cursors.copy(), landed)
            blocks.write(places[stripe], {"places": landed})
        scatter(weights, bounds[stripe] - bounds[first], cursors, columns, values)
        own = _sized(measure.norms(items, weights.values), len(items.counts), "norms")
        norms.append([items.counts, own, _sized(measure.neighbour_norms(items, own), len(own), "neighbour_norms")])
    table = dict(
        zip(("counts", "as_item", "as_neighbour"), np.concatenate(norms, axis=1, dtype=np.float64), strict=True)
    )
    blocks.write(target, Csr(indptr, columns, values)._asdict() | table)
