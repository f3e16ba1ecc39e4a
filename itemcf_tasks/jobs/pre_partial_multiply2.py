"""prePartialMultiply2: the users to serve, and the weight of each of their items in the scores.

Every item stays in the user's vector, so that it counts as seen. One that does not score has weight 0.
"""

from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from itemcf_tasks import ids
from itemcf_tasks.arrays import Array
from itemcf_tasks.artifacts import blocks
from itemcf_tasks.artifacts.blocks import Block
from itemcf_tasks.jobs.step import Step
from itemcf_tasks.jobs.to_user_vectors import take_users
from itemcf_tasks.kernels.best import keep_largest
from itemcf_tasks.kernels.recency import newer_counts
from itemcf_tasks.ratings.reading import read_list
from itemcf_tasks.ratings.sources import Source
from itemcf_tasks.settings import Settings
from itemcf_tasks.store.outputs import Result

OLD_WEIGHT = 0.02  # what even the oldest item keeps


def run(step: Step) -> Result:
    vectors, settings, sides = step.inputs["toUserVectors"], step.settings, step.plan.side_files
    everyone = served = vectors.files["users"]
    listed = None
    name = "users_file" if "users_file" in sides else "user_item_file"
    if name in sides:
        read = partial(_read_users, name, settings, len(everyone), step.path("listed"))
        [listed] = step.engine.map(read, [sides[name]])
        served = step.paths("users", len(everyone))
    weights = step.paths("weights", len(everyone))
    counts = step.engine.map(
        partial(_prepare, listed, settings), enumerate(zip(everyone, served, weights, strict=True))
    )

    stats = blocks.read(vectors.file("items"))
    order = np.argsort(-stats["heat"], kind="stable").astype(np.uint32)
    trending = order[stats["counts"][order] > 0] if settings.fill == "trending" else order[:0]
    # The denser the data, the more a user's own items can be trusted, and the less the trend adds.
    density = max(stats["counts"].sum() / np.sqrt(vectors.counters["numUsers"] * max(len(trending), 1)), 1)
    shares = stats["heat"][trending] / max(stats["heat"].sum(dtype=float), 1e-30) / density
    blocks.write(step.path("trending"), {"items": trending, "shares": shares.astype(np.float32)})
    found = {"users": served, "weights": weights, "trending": [step.path("trending")]}
    to_serve, known, text = map(sum, zip(*counts, strict=True))
    counters = {"USERS_TO_SERVE": to_serve} | ({"USERS_FOUND": known} if listed else {})
    return Result(counters, found, {"text_users": bool(text)})


def _read_users(name: str, settings: Settings, count: int, target: str, found: list[Source]) -> str:
    users = pc.unique(ids.concat(pc.unique(chunk["user"]) for chunk in read_list(name, found, settings)))
    homes = ids.block_of(ids.hashes(users), count)
    return blocks.write_parts(target, ({"ids": users.filter(homes == number)} for number in range(count)))


def _prepare(listed: str | None, settings: Settings, task: tuple[int, tuple[str, str, str]]) -> tuple[int, int, bool]:
    number, (path, users_target, weights_target) = task
    block = blocks.read(path)
    if listed:
        block = _only(block, blocks.read(listed, number)["ids"], keep_unknown=settings.fill == "trending")
        blocks.write(users_target, block)
    blocks.write(weights_target, {"weights": _weights(block, settings)})
    return len(block["ids"]), int(np.count_nonzero(np.diff(block["indptr"]))), ids.is_text(block["ids"])


def _only(block: Block, users: pa.Array, keep_unknown: bool) -> Block:
    rows = ids.find(users, block["ids"])
    block, unknown = take_users(block, np.sort(rows[rows >= 0])), users.filter(rows < 0).sort()
    if keep_unknown and len(unknown):
        block["ids"] = ids.concat([block["ids"], ids.narrow(unknown) if ids.is_text(unknown) else unknown])
        block["indptr"] = np.pad(block["indptr"], (0, len(unknown)), "edge")
    return block


def _weights(block: Block, settings: Settings) -> Array:
    weights = block["values"]
    if settings.scoring == "recent":
        weights = (weights > 0).astype(np.float32)
        if len(block["times"]):
            newer = newer_counts(block["indptr"], block["times"])
            weights *= np.exp2(np.maximum(newer * np.float32(-1 / settings.recency), -100)) + np.float32(OLD_WEIGHT)
    if settings.max_prefs_per_user and np.diff(block["indptr"]).max(initial=0) > settings.max_prefs_per_user:
        strengths = np.abs(weights).view(np.uint32).astype(np.uint64)  # positive floats order as their bits do
        weights = weights * keep_largest(block["indptr"], strengths, settings.max_prefs_per_user)
    return weights
