"""What follows the last job, from the command line and from the DAG alike."""

from itemcf_tasks.engines import Engine
from itemcf_tasks.pipeline import publishing
from itemcf_tasks.pipeline.plan import Plan
from itemcf_tasks.pipeline.runner import required
from itemcf_tasks.store import ledger, outputs
from itemcf_tasks.store.ledger import Entry
from itemcf_tasks.store.outputs import Output


def finish(plan: Plan, run: Output, engine: Engine) -> Entry:
    entry = publishing.serve(plan, run)
    if not plan.settings.output_path_for_similarity_matrix:
        return entry
    written, served = None, ledger.served(ledger.read(plan.store))
    if served and served.run == entry.run:
        while served != written:  # whoever writes last looks again, as a newer run may have been published meanwhile
            write_matrix_text(plan, outputs.published(f"{plan.store}/{served.folder}"), engine)
            written, served = served, ledger.choose(plan.store)
    return entry


def write_matrix_text(plan: Plan, matrix: Output, engine: Engine) -> None:
    """Honour `output_path_for_similarity_matrix`, from a run or from asMatrix's output."""
    if (folder := plan.settings.output_path_for_similarity_matrix) and not plan.trial:
        from itemcf_tasks.export.mahout import refresh_similarities

        index = (matrix if "index" in matrix.files else required(plan, "itemIDIndex")).file("index")
        refresh_similarities(index, matrix.files["rows"], folder, engine)
