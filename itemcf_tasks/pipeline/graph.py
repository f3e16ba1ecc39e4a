"""The job graph: each job's phase, the jobs that it reads, and the settings that it depends on."""

from dataclasses import dataclass

from itemcf_tasks.settings import Settings, setting_name


@dataclass(frozen=True)
class Job:
    name: str
    phase: int
    reads: tuple[str, ...]
    settings: tuple[str, ...]
    summary: str

    @property
    def module(self) -> str:
        return "itemcf_tasks.jobs." + setting_name(self.name.replace("ID", "Id"))

    def is_needed(self, settings: Settings) -> bool:
        filters = (settings.filter_file, settings.user_item_file, settings.items_file)
        return self.name != "itemFiltering" or any(filters)

    def is_in_phases(self, settings: Settings) -> bool:
        return settings.start_phase <= self.phase <= settings.end_phase


def _job(name: str, phase: int, reads: str, settings: str, summary: str) -> tuple[str, Job]:
    return name, Job(name, phase, tuple(reads.split()), tuple(settings.split()), summary)


JOBS = dict(
    [
        _job(
            "readRatings",
            0,
            "",
            "window timezone transpose user_column item_column rating_column time_column event_column event_weights "
            "time_format encoding delimiter header decimal max_bad_rows memory",
            "Parse the input once, into clean events before the cut-off.",
        ),
        _job("itemIDIndex", 0, "readRatings", "", "Number the items by popularity."),
        _job(
            "toUserVectors",
            0,
            "readRatings itemIDIndex",
            "boolean_data rating_shift min_rating min_prefs_per_user repeats half_life",
            "Build each user's vector, resolving repeated pairs.",
        ),
        _job(
            "toItemVectors",
            0,
            "toUserVectors",
            "max_prefs_per_user_in_item_similarity max_prefs_in_item_similarity random_seed",
            "Sample heavy users down, and turn the matrix to run by item.",
        ),
        _job(
            "normsAndTranspose",
            1,
            "toItemVectors",
            "similarity_classname measure_options user_damping item_damping neighbour_damping shrinkage trend_boost",
            "Weigh the ratings for the measure, and take each item's norm.",
        ),
        _job(
            "pairwiseSimilarity",
            1,
            "normsAndTranspose toUserVectors",
            "max_similarities_per_item threshold",
            "Compare all items that share a user, keeping each one's best.",
        ),
        _job("asMatrix", 1, "pairwiseSimilarity", "", "Merge the partial lists into the similarity matrix."),
        _job("prePartialMultiply1", 2, "asMatrix", "", "Check the similarity rows, and index them for scoring."),
        _job(
            "prePartialMultiply2",
            2,
            "toUserVectors",
            "scoring recency max_prefs_per_user users_file user_item_file fill",
            "Choose the users to serve, and weigh their preferences.",
        ),
        _job(
            "partialMultiply",
            2,
            "prePartialMultiply1 prePartialMultiply2",
            "",
            "Pair slices of users with the similarity rows that they need.",
        ),
        _job("itemFiltering", 3, "itemIDIndex", "filter_file user_item_file items_file", "Read the filter files."),
        _job(
            "aggregateAndRecommend",
            3,
            "partialMultiply itemFiltering itemIDIndex",
            "num_recommendations allow_seen trend_prior",
            "Score the items, and keep each user's best.",
        ),
        _job("publish", 3, "aggregateAndRecommend", "catalog", "Check the results, and make them visible at once."),
    ]
)


def lineage(name: str) -> list[Job]:
    """The job and everything upstream of it, in running order."""
    names = {name} | {job.name for read in JOBS[name].reads for job in lineage(read)}
    return [job for job in JOBS.values() if job.name in names]
