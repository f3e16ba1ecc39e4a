"""readCatalog: read the items' titles and attributes, and put them in order of the items' numbers.

Where an item has several rows that disagree, each column takes the value that most of them have.
"""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from itemcf_tasks import ids
from itemcf_tasks.arrays import Array
from itemcf_tasks.artifacts import blocks
from itemcf_tasks.artifacts.catalog import Catalog, Titles
from itemcf_tasks.artifacts.items import ItemIndex
from itemcf_tasks.jobs.step import Step
from itemcf_tasks.ratings.catalog import read_catalog
from itemcf_tasks.ratings.sources import Source
from itemcf_tasks.settings.rules import CatalogSettings


@dataclass(frozen=True)
class CatalogTask:
    sources: list[Source]
    settings: CatalogSettings
    index: ItemIndex
    titles_target: str
    attributes_target: str


def run(step: Step[CatalogSettings], index: ItemIndex) -> Catalog:
    task = CatalogTask(step.side_files["catalog"], step.settings, index, step.path("titles"), step.path("attributes"))
    [catalog] = step.engine.map(_read, [task])
    return catalog


def _read(task: CatalogTask) -> Catalog:
    item_ids = task.index.ids()
    file = read_catalog(task.sources, task.settings, item_ids)
    numbers = ids.find(file.item_ids, item_ids).astype(np.int64)
    is_rated = numbers >= 0
    # The items without ratings are numbered after the others.
    unrated_ids, positions = ids.distinct(file.item_ids.filter(~is_rated))
    numbers[~is_rated] = task.index.size + positions.astype(np.int64)
    size = task.index.size + len(unrated_ids)

    titles = _most_frequent(file.titles, numbers, size)[: task.index.size]
    attributes = {
        name: _most_frequent(file.table[name].combine_chunks(), numbers, size)
        for name in file.table.column_names
        if name not in (file.item_column, file.title_column)
    }
    return Catalog(
        index=task.index,
        titles=Titles(titles).write(task.titles_target),
        attributes=blocks.write_columns(task.attributes_target, attributes) if attributes else None,
        items_titled=len(titles) - titles.null_count,
        items_found=len(np.unique(numbers[is_rated])),
    )


def _most_frequent(cells: pa.Array, item_of_row: Array, size: int) -> pa.Array:
    """(size,) each item's most frequent cell that is not empty, or null. Of equally frequent ones the first wins."""
    rows = pa.table({"item": item_of_row, "cell": cells, "row": np.arange(len(cells))})
    counted = (
        rows.filter(pc.not_equal(cells, ""))
        .group_by(["item", "cell"], use_threads=False)
        .aggregate([("row", "count"), ("row", "min")])
        .sort_by([("row_count", "descending"), ("row_min", "ascending")])
    )
    positions = ids.find(pa.array(np.arange(size)), counted["item"].combine_chunks())
    return counted["cell"].combine_chunks().take(pa.array(positions, mask=positions < 0))
