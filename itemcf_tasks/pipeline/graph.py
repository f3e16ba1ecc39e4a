"""The job graph. The DAG file imports this, so it names the jobs' modules and does not import them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from itemcf_tasks.settings import Settings
from itemcf_tasks.settings.fields import Group
from itemcf_tasks.settings.preferences import PreferenceSettings, SamplingSettings
from itemcf_tasks.settings.ranking import CalibrationSettings, ListSettings, ScoringSettings, ServedUserSettings
from itemcf_tasks.settings.reading import ReadingSettings
from itemcf_tasks.settings.rules import CatalogSettings, FilterSettings
from itemcf_tasks.settings.running import Budget
from itemcf_tasks.settings.similarity import FitSettings, MeasureSettings, NeighbourSettings


@dataclass(frozen=True, kw_only=True)
class Job:
    name: str
    phase: int
    summary: str
    module: str  # in itemcf_tasks.jobs
    calls: tuple[str, ...] = ()  # other jobs' modules that it runs, and whose code is therefore part of its own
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
        name="readCatalog",
        phase=0,
        summary="Read the items' titles and attributes.",
        module="read_catalog",
        reads={"index": "itemIDIndex"},
        settings=CatalogSettings,
        is_needed=lambda settings: settings.catalog is not None,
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
        name="fitWeights",
        phase=1,
        summary="Learn a weight for each pair of similar items.",
        module="fit_weights",
        reads={"similarities": "asMatrix", "users": "toUserVectors"},
        settings=FitSettings,
        is_needed=lambda settings: settings.is_learned,
    ),
    Job(
        name="calibrate",
        phase=1,
        summary="Choose the scoring numbers that are not set, on the newest events.",
        module="calibrate",
        reads={"events": "readRatings", "users": "toUserVectors"},
        calls=("to_item_vectors", "norms_and_transpose", "pairwise_similarity", "as_matrix", "fit_weights"),
        settings=CalibrationSettings,
        is_needed=lambda settings: settings.is_learned and settings.calibrate,
    ),
    Job(
        name="prePartialMultiply1",
        phase=2,
        summary="Make the item-item weights that scoring uses, and find what is trending.",
        module="pre_partial_multiply1",
        reads={
            "similarities": "asMatrix",
            "fitted": "fitWeights",
            "users": "toUserVectors",
            "calibration": "calibrate",
        },
        settings=ScoringSettings,
    ),
    Job(
        name="prePartialMultiply2",
        phase=2,
        summary="Choose the users to serve, and weigh their preferences.",
        module="pre_partial_multiply2",
        reads={"users": "toUserVectors", "calibration": "calibrate"},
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
        summary="Read the filter files, and apply the rules to the catalogue.",
        module="item_filtering",
        reads={"index": "itemIDIndex", "catalog": "readCatalog"},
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
        reads={
            "events": "readRatings",
            "lists": "aggregateAndRecommend",
            "catalog": "readCatalog",
            "calibration": "calibrate",
        },
        settings=Budget,
        is_result=True,
    ),
]
JOBS = {job.name: job for job in _IN_RUNNING_ORDER}
[RESULT_JOB] = [job for job in _IN_RUNNING_ORDER if job.is_result]


def lineage(name: str, settings: Settings) -> list[Job]:
    """The jobs that must run, under these settings, to make this job's output. They are in running order.

    A whole run has every job, even one whose output no other job reads.
    """
    needed = set(JOBS) if JOBS[name].is_result else {name}
    for job in reversed(JOBS.values()):
        if job.name in needed and job.is_needed(settings):
            needed.update(job.reads.values())
    return [job for job in JOBS.values() if job.name in needed and job.is_needed(settings)]
