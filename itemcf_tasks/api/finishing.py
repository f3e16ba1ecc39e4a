"""What follows the last job, from the command line and from the DAG alike."""

from itemcf_tasks.artifacts.matrices import ItemItemMatrix
from itemcf_tasks.artifacts.opening import RunOutput, open_run
from itemcf_tasks.engines import Engine
from itemcf_tasks.export.mahout import refresh_similarities
from itemcf_tasks.pipeline import publishing
from itemcf_tasks.pipeline.plan import Plan
from itemcf_tasks.store import ledger
from itemcf_tasks.store.ledger import Entry


def finish(plan: Plan, run: RunOutput, engine: Engine) -> Entry:
    entry = publishing.serve(plan, run)
    if not plan.settings.output_path_for_similarity_matrix:
        return entry
    served = ledger.served(ledger.read(plan.store))
    if served and served.run == entry.run:
        # Whoever writes last looks again, because a newer run may have been published in the meantime.
        written = None
        while served != written:
            write_matrix_text(plan, open_run(f"{plan.store}/{served.folder}").artifact.similarities.matrix, engine)
            written = served
            served = ledger.choose(plan.store)
    return entry


def write_matrix_text(plan: Plan, similarities: ItemItemMatrix, engine: Engine) -> None:
    """Honour `output_path_for_similarity_matrix`."""
    folder = plan.settings.output_path_for_similarity_matrix
    if folder and not plan.trial:
        refresh_similarities(similarities, folder, engine)
