"""prePartialMultiply2: choose the users to serve, and weigh each of their items as the scoring rule says.

Every item stays in its user's vector, so that it counts as seen. One that does not score gets the weight 0.
"""

from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from itemcf_tasks import ids
from itemcf_tasks.artifacts import blocks
from itemcf_tasks.artifacts.items import IdList
from itemcf_tasks.artifacts.preferences import Preferences
from itemcf_tasks.artifacts.scoring import Calibration, Scoring
from itemcf_tasks.artifacts.users import UserBlock, UserVectors
from itemcf_tasks.jobs.step import Step
from itemcf_tasks.ranking.scoring import load_rule
from itemcf_tasks.ratings.reading import read_list
from itemcf_tasks.ratings.sources import Source
from itemcf_tasks.settings.ranking import ServedUserSettings


@dataclass(frozen=True)
class ListTask:
    setting: str  # that names the file of users
    sources: list[Source]
    settings: ServedUserSettings
    block_count: int
    target: str  # gets an IdList for each block


@dataclass(frozen=True)
class WeighTask:
    users: UserVectors
    block: int
    scoring: Scoring
    listed_users: str | None
    users_target: str
    weights_target: str


@dataclass(frozen=True)
class Served:
    users: int
    users_with_items: int
    has_text_ids: bool


def run(step: Step[ServedUserSettings], users: UserVectors, calibration: Calibration | None) -> Preferences:
    settings = step.settings
    scoring = Scoring.of(settings, users.meaning, calibration)
    block_count = len(users.blocks)
    listed_users = None
    served_blocks = users.blocks
    if step.side_files:
        [(setting, sources)] = step.side_files.items()  # The settings allow only one of the two files.
        list_task = ListTask(setting, sources, settings, block_count, target=step.path("listed"))
        [listed_users] = step.engine.map(_read_listed_users, [list_task])
        served_blocks = step.paths("users", block_count)

    weights = step.paths("weights", block_count)
    tasks = [
        WeighTask(users, block, scoring, listed_users, served_blocks[block], weights[block])
        for block in range(block_count)
    ]
    served = step.engine.map(_weigh_block, tasks)
    return Preferences(
        index=users.index,
        blocks=served_blocks,
        weights=weights,
        scoring=scoring,
        has_text_users=any(block.has_text_ids for block in served),
        users_to_serve=sum(block.users for block in served),
        listed_users_found=sum(block.users_with_items for block in served) if listed_users else None,
    )


def _read_listed_users(task: ListTask) -> str:
    chunks = read_list(task.setting, task.sources, task.settings)
    user_ids = pc.unique(ids.concat(pc.unique(chunk["user"]) for chunk in chunks))
    block_of_user = ids.block_of(ids.hashes(user_ids), task.block_count)
    parts = (IdList(user_ids.filter(block_of_user == block)) for block in range(task.block_count))
    return blocks.write_parts(task.target, parts)


def _weigh_block(task: WeighTask) -> Served:
    block = UserBlock.read(task.users.blocks[task.block])
    if task.listed_users:
        listed = IdList.read(task.listed_users, part=task.block).ids
        block = _only_listed(block, listed, keep_unknown=task.scoring.has_prior)
        block.write(task.users_target)
    load_rule(task.scoring).weigh(block).write(task.weights_target)
    return Served(
        users=len(block.ids),
        users_with_items=int(np.count_nonzero(np.diff(block.indptr))),
        has_text_ids=ids.is_text(block.ids),
    )


def _only_listed(block: UserBlock, listed: pa.Array, keep_unknown: bool) -> UserBlock:
    """The listed users' vectors. With `keep_unknown`, a user who has no ratings gets an empty one, to be filled."""
    rows = ids.find(listed, block.ids)
    block = block.take_users(np.sort(rows[rows >= 0]))
    unknown = listed.filter(rows < 0).sort()
    if not keep_unknown or not len(unknown):
        return block
    if ids.is_text(unknown):
        unknown = ids.narrow(unknown)
    return replace(block, ids=ids.concat([block.ids, unknown]), indptr=np.pad(block.indptr, (0, len(unknown)), "edge"))
