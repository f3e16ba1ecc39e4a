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
    """Enter the run in the ledger. If it is then served, write the similarities' text that the settings ask for."""
    entry = publishing.serve(plan, run)
    if plan.settings.output_path_for_similarity_matrix and not publishing.why_not_served(plan.store, entry.run):
        _write_served_matrix(plan, engine)
    return entry


def _write_served_matrix(plan: Plan, engine: Engine) -> None:
    """A newer run may be published during the writing, so the ledger is read again afterwards."""
    written = None
    served = ledger.choose(plan.store).folder
    while served != written:
        run = open_run(f"{plan.store}/{served}")
        write_matrix_text(plan, run.artifact.similarities.matrix, engine)
        written = served
        served = ledger.choose(plan.store).folder


def write_matrix_text(plan: Plan, similarities: ItemItemMatrix, engine: Engine) -> None:
    """Write the similarities to `output_path_for_similarity_matrix`, if it is set and the run is not a trial."""
    folder = plan.settings.output_path_for_similarity_matrix
    if folder and not plan.trial:
        refresh_similarities(similarities, folder, engine)
