"""publish: check the results, and gather them into a run's folder that needs nothing outside itself.

The folder holds the Parquet tables, and copies of the blocks that look-ups read. They are copies, not links, so that
nothing that happens to intermediate files can reach a published run. The ledger then makes it visible.
"""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import pairwise
from operator import call

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from itemcf_tasks import ids
from itemcf_tasks.artifacts import blocks
from itemcf_tasks.jobs.step import Step
from itemcf_tasks.kernels.sparse import Csr, split
from itemcf_tasks.moments import from_micros
from itemcf_tasks.pipeline import publishing
from itemcf_tasks.ranking.backtest import backtest
from itemcf_tasks.ranking.scorer import rows_and_ranks
from itemcf_tasks.ratings.reading import read_list
from itemcf_tasks.ratings.sources import Source
from itemcf_tasks.settings import Settings
from itemcf_tasks.store import files, ledger, tables
from itemcf_tasks.store.outputs import Result


def run(step: Step) -> Result:
    plan, events, scored = step.plan, step.inputs["readRatings"], step.inputs["aggregateAndRecommend"]
    counters = {name: count for output in step.inputs.values() for name, count in output.counters.items()}
    _check(scored.files["recommendations"], counters["RECOMMENDATIONS"])
    newest = events.facts["newest"]
    cutoff = None if newest is None else plan.cutoff or from_micros(newest + 1)

    def parts(table: str, count: int) -> list[str]:
        return [tables.part(f"{step.folder}/{table}", number, plan.run_id) for number in range(count)]

    found = {
        role: [f"{step.folder}/lookup/{role}-{k:05}.arrow" for k in range(len(paths))]
        for role, paths in scored.files.items()
    }
    found["recommendations"] = parts("recommendations", len(scored.files["recommendations"]))
    found["rejected"] = [f"{step.folder}/rejected.csv"][: len(events.files["rejected"])]
    sources = scored.files | {"rejected": events.files["rejected"]}
    copies = [pair for role in found for pair in zip(sources[role], found[role], strict=True)]
    tasks: list[Callable[[], object]] = [
        partial(_copy, copies[start:stop]) for start, stop in pairwise(_by_size([source for source, _ in copies], step))
    ]
    index, rows, bounds = scored.file("index"), scored.files["rows"], step.inputs["asMatrix"].facts["bounds"]
    cuts = _by_size(rows, step)
    found["similarities"] = parts("similarities", len(cuts) - 1)
    for (start, stop), target in zip(pairwise(cuts), found["similarities"], strict=True):
        tasks.append(
            partial(_write_similarities, index, dict(zip(rows[start:stop], bounds[start:], strict=False)), target)
        )
    if catalog := plan.side_files.get("catalog"):
        found["titles"] = [f"{step.folder}/lookup/titles-00000.arrow"]
        tasks.append(partial(_write_titles, catalog, index, step.settings, found["titles"][0]))
    earlier = [entry for entry in ledger.trusted(ledger.read(plan.store)) if entry.cutoff < (cutoff or plan.started)]
    if previous := publishing.newest_whole(plan.store, earlier):
        tasks.append(partial(backtest, *previous, step.inputs["toUserVectors"], scored))
    results = step.engine.map(call, tasks)
    if catalog:
        counters["TITLES"] = counters["numItems"] - blocks.read(found["titles"][0])["titles"].null_count

    facts = {
        "run": plan.run_id,
        "cutoff": cutoff and cutoff.isoformat(),
        "input": plan.input,
        "read": events.facts["read"] + plan.lists_read,
        "settings": step.settings.model_dump(),
        "jobs": {job: {"seconds": round(out.seconds, 3), "counters": out.counters} for job, out in step.inputs.items()},
        "backtest": results[-1] if previous else None,
    }
    return Result(counters, found, scored.facts | facts)


def _by_size(paths: list[str], step: Step) -> list[int]:
    return split(np.array([files.info(path).size for path in paths]), step.settings.memory_bytes // 8)


def _check(parts: list[str], expected: int) -> None:
    rows = 0
    for part in parts:
        with files.open_file(part) as file:
            rows += pq.read_metadata(file).num_rows
    if rows != expected:
        raise OSError(f"the recommendations have {rows:,} rows, but {expected:,} were written")


def _copy(pairs: list[tuple[str, str]]) -> None:
    for source, target in pairs:
        files.copy(source, target)


def similarity_tables(item_ids: pa.Array, first: int, matrix: Csr) -> Iterator[pa.Table]:
    """The rows of a stripe that starts at item `first`, under the original ids."""
    for start, stop in pairwise(split(np.diff(matrix.indptr), 4 * tables.GROUP_ROWS)):
        (rows, ranks), entries = rows_and_ranks(matrix.indptr[start : stop + 1]), slice(*matrix.indptr[[start, stop]])
        items, neighbours = item_ids[first + start :].take(rows), item_ids.take(matrix.columns[entries])
        yield pa.table({"item": items, "neighbour": neighbours, "score": matrix.values[entries], "rank": ranks})


def _write_similarities(index: str, stripes: dict[str, int], target: str) -> None:
    item_ids = blocks.read(index)["ids"]
    found = (t for path, first in stripes.items() for t in similarity_tables(item_ids, first, blocks.read_matrix(path)))
    tables.write(target, found, durable=True)


def _write_titles(catalog: list[Source], index: str, settings: Settings, target: str) -> None:
    chunks = list(read_list("catalog", catalog, settings))
    items = ids.concat(chunk["item"] for chunk in chunks)
    titles = pa.chunked_array([chunk["title"] for chunk in chunks], pa.string()).combine_chunks()
    is_titled = np.asarray(pa.compute.not_equal(titles, ""))
    rows = ids.find(blocks.read(index)["ids"], items.filter(is_titled))
    blocks.write(target, {"titles": titles.filter(is_titled).take(pa.array(rows, mask=rows < 0))}, durable=True)
