"""The job graph. The DAG file imports this, so it names the jobs' modules and does not import them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from itemcf_tasks.settings import Settings
from itemcf_tasks.settings.fields import Group
from itemcf_tasks.settings.preferences import PreferenceSettings, SamplingSettings
from itemcf_tasks.settings.ranking import CatalogSettings, FilterSettings, ListSettings, ServedUserSettings
from itemcf_tasks.settings.reading import ReadingSettings
from itemcf_tasks.settings.running import Budget
from itemcf_tasks.settings.similarity import MeasureSettings, NeighbourSettings


@dataclass(frozen=True, kw_only=True)
class Job:
    name: str
    phase: int
    summary: str
    module: str  # in itemcf_tasks.jobs
    reads: Mapping[str, str] = field(default_factory=dict)  # for each parameter of the module's `run`, the job to read
    settings: type[Group] = Group
    is_needed: Callable[[Settings], bool] = lambda settings: True  # If not, those who read it are given None.
    is_result: bool = False  # whether its output is the run itself, which is kept, and not intermediate

    def is_in_phases(self, settings: Settings) -> bool:
        return settings.start_phase <= self.phase <= settings.end_phase


_IN_RUNNING_ORDER = [
    Job(
        name="readRatings",
        phase=0,
        summary="Parse the input once, into clean events before the cut-off.",
        module="read_ratings",
        settings=ReadingSettings,
    ),
    Job(
        name="itemIDIndex",
        phase=0,
        summary="Number the items by popularity.",
        module="item_id_index",
        reads={"events": "readRatings"},
    ),
    Job(
        name="toUserVectors",
        phase=0,
        summary="Build each user's vector, resolving repeated pairs.",
        module="to_user_vectors",
        reads={"events": "readRatings", "index": "itemIDIndex"},
        settings=PreferenceSettings,
    ),
    Job(
        name="toItemVectors",
        phase=0,
        summary="Sample heavy users down, and store the matrix by item.",
        module="to_item_vectors",
        reads={"users": "toUserVectors"},
        settings=SamplingSettings,
    ),
    Job(
        name="normsAndTranspose",
        phase=1,
        summary="Weigh the ratings for the measure, and take each item's norm.",
        module="norms_and_transpose",
        reads={"ratings": "toItemVectors"},
        settings=MeasureSettings,
    ),
    Job(
        name="pairwiseSimilarity",
        phase=1,
        summary="Compare all items that share a user, keeping each one's best.",
        module="pairwise_similarity",
        reads={"ratings": "normsAndTranspose"},
        settings=NeighbourSettings,
    ),
    Job(
        name="asMatrix",
        phase=1,
        summary="Merge the partial lists into the similarity matrix.",
        module="as_matrix",
        reads={"partial": "pairwiseSimilarity"},
    ),
    Job(
        name="prePartialMultiply1",
        phase=2,
        summary="Check the similarity rows, and index them for scoring.",
        module="pre_partial_multiply1",
        reads={"similarities": "asMatrix"},
    ),
    Job(
        name="prePartialMultiply2",
        phase=2,
        summary="Choose the users to serve, and weigh their preferences.",
        module="pre_partial_multiply2",
        reads={"users": "toUserVectors"},
        settings=ServedUserSettings,
    ),
    Job(
        name="partialMultiply",
        phase=2,
        summary="Pair slices of users with the rows of weights that their items have.",
        module="partial_multiply",
        reads={"weights": "prePartialMultiply1", "preferences": "prePartialMultiply2"},
        settings=Budget,
    ),
    Job(
        name="itemFiltering",
        phase=3,
        summary="Read the filter files.",
        module="item_filtering",
        reads={"index": "itemIDIndex"},
        settings=FilterSettings,
        is_needed=lambda settings: settings.has_filters,
    ),
    Job(
        name="aggregateAndRecommend",
        phase=3,
        summary="Score the items, and keep each user's best.",
        module="aggregate_and_recommend",
        reads={"sliced": "partialMultiply", "filters": "itemFiltering"},
        settings=ListSettings,
    ),
    Job(
        name="publish",
        phase=3,
        summary="Check the results, and make them visible all at once.",
        module="publish",
        reads={"events": "readRatings", "users": "toUserVectors", "lists": "aggregateAndRecommend"},
        settings=CatalogSettings,
        is_result=True,
    ),
]
JOBS = {job.name: job for job in _IN_RUNNING_ORDER}
[RESULT_JOB] = [job for job in _IN_RUNNING_ORDER if job.is_result]


def lineage(name: str, settings: Settings) -> list[Job]:
    """The jobs that must run, under these settings, to make this job's output. They are in running order."""
    needed = {name}
    for job in reversed(JOBS.values()):
        if job.name in needed and job.is_needed(settings):
            needed.update(job.reads.values())
    return [job for job in JOBS.values() if job.name in needed and job.is_needed(settings)]
