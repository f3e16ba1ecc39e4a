"""itemFiltering: read the files of items and pairs to allow or exclude, and apply the rules to the catalogue."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from itemcf_tasks import ids
from itemcf_tasks.arrays import Array
from itemcf_tasks.artifacts.catalog import Catalog
from itemcf_tasks.artifacts.filters import FileMatches, Filters, PairBlock
from itemcf_tasks.artifacts.items import ItemIndex
from itemcf_tasks.artifacts.preferences import ItemNumbers
from itemcf_tasks.jobs.step import Step
from itemcf_tasks.ranking.attributes import Attributes, item_rules
from itemcf_tasks.ratings.reading import read_list
from itemcf_tasks.ratings.sources import Source
from itemcf_tasks.settings.rules import FilterSettings


@dataclass(frozen=True)
class FileTask:
    setting: str  # that names the file
    sources: list[Source]
    settings: FilterSettings
    index: ItemIndex
    folder: str


@dataclass(frozen=True)
class RulesTask:
    catalog: Catalog
    settings: FilterSettings
    target: str


def run(step: Step[FilterSettings], index: ItemIndex, catalog: Catalog | None) -> Filters:
    tasks = [
        FileTask(setting, sources, step.settings, index, step.folder) for setting, sources in step.side_files.items()
    ]
    matches = dict(zip(step.side_files, step.engine.map(_read_file, tasks), strict=True))
    rules_file = None
    items_ruled_out = 0
    if catalog and step.settings.uses_catalog:
        rules_task = RulesTask(catalog, step.settings, target=step.path("rules"))
        [items_ruled_out] = step.engine.map(_write_item_rules, [rules_task])
        rules_file = rules_task.target
    return Filters(
        index=index,
        excluded_pairs=matches.get("filter_file"),
        listed_pairs=matches.get("user_item_file"),
        allowed_items=matches.get("items_file"),
        excluded_items=matches.get("exclude_items"),
        item_rules=rules_file,
        items_ruled_out=items_ruled_out,
    )


def _write_item_rules(task: RulesTask) -> int:
    rules = item_rules(Attributes(task.catalog), task.settings)
    rules.write(task.target)
    return len(rules.closed_items)


def _read_file(task: FileTask) -> FileMatches:
    """Write a block for each chunk of the file, without the rows whose item has no ratings."""
    item_ids = task.index.ids()
    paths: list[str] = []
    size = 0
    for chunk in read_list(task.setting, task.sources, task.settings):
        items = ids.find(chunk["item"], item_ids)
        is_known = items >= 0
        items = items[is_known].astype(np.uint32)
        block = _pair_block(chunk["user"].filter(is_known), items) if "user" in chunk else ItemNumbers(items)
        paths.append(block.write(f"{task.folder}/{task.setting.replace('_', '')}-{len(paths):05}.arrow"))
        size += len(items)
    return FileMatches(files=paths, size=size)


def _pair_block(user_ids: pa.Array, items: Array) -> PairBlock:
    hashes = ids.hashes(user_ids)
    order = np.argsort(hashes)
    return PairBlock(items=items[order], user_ids=user_ids.take(order), hashes=hashes[order])
