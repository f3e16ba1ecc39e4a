"""Reads the manifest of a run in format 1 as one of the current format. The run's files are used as they are."""

from dataclasses import dataclass
from typing import Any

from itemcf_tasks.arrays import Array
from itemcf_tasks.artifacts.blocks import Block
from itemcf_tasks.artifacts.catalog import Catalog
from itemcf_tasks.artifacts.filters import FileMatches, Filters
from itemcf_tasks.artifacts.items import ItemIndex
from itemcf_tasks.artifacts.matrices import IndexedMatrix, ItemItemMatrix
from itemcf_tasks.artifacts.preferences import Preferences, Slice
from itemcf_tasks.artifacts.recommendations import Model, Recommendations
from itemcf_tasks.artifacts.run import PublishedRun
from itemcf_tasks.artifacts.scoring import Scoring, ScoringValues
from itemcf_tasks.artifacts.stripes import Stripes
from itemcf_tasks.artifacts.users import EventMeaning
from itemcf_tasks.artifacts.weights import ScoringWeights
from itemcf_tasks.store.outputs import Manifest


@dataclass(frozen=True)
class _StripeBounds(Block):
    bounds: Array


def upgrade(folder: str, content: dict[str, Any]) -> Manifest:
    facts = content["facts"]
    counters = content["counters"]
    paths = {role: [path for path, _ in entries] for role, entries in content["files"].items()}
    index = ItemIndex(file=paths["index"][0], size=counters["numItems"])
    # Format 1 has one matrix, which serves both as the similarities and as the weights.
    matrix = _matrix(folder, index, paths, counters)
    model = Model(
        weights=ScoringWeights(
            matrix=matrix,
            similarities=matrix,
            trending=paths["trending"][0],
            prior_scale=facts["prior"],
            is_of_format_1=True,
        ),
        preferences=_preferences(index, paths, counters, facts),
        filters=_filters(index, paths, counters),
        count=facts["settings"]["num_recommendations"],
        allow_seen=facts["settings"]["allow_seen"],
    )
    lists = Recommendations(
        model=model,
        parts=paths["recommendations"],
        slices=[Slice(block=block, part=part, start=start, stop=stop) for block, part, start, stop in facts["slices"]],
        users_per_row_group=facts["batch"],
        users_served=counters["USERS_SERVED"],
        size=counters["RECOMMENDATIONS"],
        trending=counters["FILLED"],
        items_recommended=counters["ITEMS_RECOMMENDED"],
    )
    run = PublishedRun(
        **{name: facts[name] for name in ("run", "cutoff", "input", "read", "settings", "jobs", "backtest")},
        lists=lists,
        similarities=matrix,
        similarity_parts=paths["similarities"],
        catalog=_catalog(index, paths, counters),
        rejected=next(iter(paths["rejected"]), None),
    )
    return Manifest(
        format=1,
        job=content["job"],
        seconds=content["seconds"],
        counters=counters,
        upstream=run.jobs,
        files={path: size for entries in content["files"].values() for path, size in entries},
        facts=run.model_dump(mode="json"),
    )


def _matrix(folder: str, index: ItemIndex, paths: dict[str, list[str]], counters: dict[str, int]) -> IndexedMatrix:
    [directory] = paths["directory"]
    stripes = Stripes(files=paths["rows"], bounds=_StripeBounds.read(f"{folder}/{directory}").bounds.tolist())
    return IndexedMatrix(
        matrix=ItemItemMatrix(index=index, stripes=stripes, entries=counters["SIMILARITIES"], longest_row=index.size),
        directory=directory,
        items_with_neighbours=counters["ITEMS_WITH_NEIGHBOURS"],
    )


def _preferences(
    index: ItemIndex, paths: dict[str, list[str]], counters: dict[str, int], facts: dict[str, Any]
) -> Preferences:
    return Preferences(
        index=index,
        blocks=paths["users"],
        weights=paths["weights"],
        scoring=_scoring(facts),
        has_text_users=False,  # each block's ids are then taken as they are stored
        users_to_serve=counters["USERS_TO_SERVE"],
        listed_users_found=counters.get("USERS_FOUND"),
    )


def _scoring(facts: dict[str, Any]) -> Scoring:
    """The users' weights are stored, so of the rule only how it adds them up still matters."""
    return Scoring(
        rule="mean" if facts["is_mean"] else "sum",
        values=ScoringValues(),
        events=EventMeaning(),
        boolean_data=False,
        max_prefs_per_user=None,
        ranks_seen=facts["settings"]["allow_seen"],
        has_prior=bool(facts["prior"]),
    )


def _catalog(index: ItemIndex, paths: dict[str, list[str]], counters: dict[str, int]) -> Catalog | None:
    if "titles" not in paths:
        return None
    titled = counters["TITLES"]
    return Catalog(index=index, titles=paths["titles"][0], attributes=None, items_titled=titled, items_found=titled)


def _filters(index: ItemIndex, paths: dict[str, list[str]], counters: dict[str, int]) -> Filters | None:
    def matches(role: str, counter: str) -> FileMatches | None:
        return FileMatches(files=paths[role], size=counters[counter]) if role in paths else None

    filters = Filters(
        index=index,
        excluded_pairs=matches("excluded", "PAIRS_EXCLUDED"),
        listed_pairs=matches("listed", "PAIRS_ALLOWED"),
        allowed_items=matches("allowed", "ITEMS_ALLOWED"),
    )
    return filters if filters.counters() else None
