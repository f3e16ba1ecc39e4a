"""asMatrix: merge each item's partial lists into its row of the similarity matrix, best first."""

from functools import partial

from itemcf_tasks.artifacts import blocks
from itemcf_tasks.jobs.step import Step
from itemcf_tasks.kernels.best import floor_key, new_lists, offer_rows, ranked, sift_buffer
from itemcf_tasks.store.outputs import Output, Result


def run(step: Step) -> Result:
    source = step.inputs["pairwiseSimilarity"]
    lists, head = source.files["lists"], source.facts["bounds"].index(source.facts["head"])
    rows = step.paths("rows", head) + lists[head:]  # past the head, a stripe's one list is already whole
    sizes = step.engine.map(partial(_merge, source), enumerate(rows))
    return Result({"SIMILARITIES": sum(sizes)}, {"rows": rows}, {"bounds": source.facts["bounds"]})


def _merge(source: Output, task: tuple[int, str]) -> int:
    stripe, target = task
    matrix = blocks.read_matrix(source.files["lists"][stripe])
    (first, last), count = source.facts["bounds"][stripe : stripe + 2], source.facts["count"]
    if first < source.facts["head"]:
        mirrored = source.files["mirrored"][stripe:]
        lists = new_lists(last - first, count, floor_key(float("-inf")))
        others = (other._replace(indptr=other.indptr[first : last + 1]) for other in map(blocks.read_matrix, mirrored))
        for indptr, items, scores in [matrix, *others]:
            entries = slice(indptr[0], indptr[-1])
            offer_rows(lists, indptr - indptr[0], items[entries].copy(), scores[entries].copy(), sift_buffer(count))
        matrix = ranked(lists)
        blocks.write_matrix(target, matrix)
    return len(matrix.values)
