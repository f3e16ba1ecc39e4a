"""How a run scores: the numbers that its scoring rule uses, and how calibration chose them."""

from typing import Self

import pyarrow as pa
from pydantic import Field

from itemcf_tasks.artifacts.base import Artifact, Rows, Stored
from itemcf_tasks.artifacts.users import EventMeaning
from itemcf_tasks.settings.ranking import ScoringNumbers, ScoringSettings


class ScoringValues(Stored, frozen=True):
    """The numbers of the default ranking, with their defaults. `ScoringNumbers` says what the first eight mean."""

    recency: float = 4.0
    half_life: float = 4.0
    trend_boost: float = 0.66
    trend_prior: float = 0.28
    popularity_damping: float = 0.23
    source_boost: float = 0.17
    fitted_share: float = 1.0
    repeat_weight: float = 10.0
    # By event type: how much an item with such an event counts towards other items, and towards itself.
    type_weights: dict[str, float] = Field(default_factory=dict)
    own_weights: dict[str, float] = Field(default_factory=dict)

    @classmethod
    def before_calibration(cls, settings: ScoringNumbers, events: EventMeaning) -> Self:
        """The defaults, except where the user has set a number or given event weights."""
        given = settings.model_dump(include=set(ScoringNumbers.model_fields), exclude_none=True)
        type_weights = dict.fromkeys(events.types, 1.0)
        if events.given_weights:
            weights = {name.lower(): max(weight, 0) for name, weight in events.given_weights.items()}
            largest = max(weights.values()) or 1
            type_weights = {name: weights.get(name, 0) / largest for name in events.types}
        own_weights = {name: type_weights[name] for name in events.types if events.target and name != events.target}
        return cls(**given, type_weights=type_weights, own_weights=own_weights)

    def as_numbers(self) -> dict[str, float]:
        """All the numbers in one flat table."""
        numbers = self.model_dump(exclude={"type_weights", "own_weights"})
        numbers |= {f"weight of {name}": weight for name, weight in self.type_weights.items()}
        numbers |= {f"own weight of {name}": weight for name, weight in self.own_weights.items()}
        return numbers


class Evidence(Stored, frozen=True):
    """Mean nDCG@10 on the events that calibration held out."""

    held_out: str  # which events those were, in words
    users: int
    ndcg: float  # of the values that the run uses
    default_ndcg: float
    trending_ndcg: float
    popular_ndcg: float


class Calibration(Artifact, frozen=True):
    """The output of calibrate."""

    values: ScoringValues
    changes: dict[str, float]  # the numbers that differ from their defaults; empty if the defaults are kept
    outcome: str  # why, in words
    evidence: Evidence | None  # None where there were too few users to measure anything

    def counters(self) -> dict[str, int]:
        return {"CALIBRATION_USERS": self.evidence.users if self.evidence else 0, "SETTINGS_CHOSEN": len(self.changes)}

    def notes(self) -> list[str]:
        notes = [self.outcome]
        if found := self.evidence:
            notes.append(
                f"nDCG@10 is {found.ndcg:.4f} for {found.users:,} users on {found.held_out} (defaults "
                f"{found.default_ndcg:.4f}, trending {found.trending_ndcg:.4f}, popular {found.popular_ndcg:.4f})."
            )
        return notes

    def rows(self) -> Rows:
        numbers = self.values.as_numbers()
        is_chosen = [name in self.changes for name in numbers]
        yield pa.table({"setting": list(numbers), "value": list(numbers.values()), "chosen": is_chosen})


class Scoring(Stored, frozen=True):
    """All that a scoring rule goes by. A run keeps it, so that a look-up can score as the run did."""

    rule: str
    values: ScoringValues
    events: EventMeaning
    boolean_data: bool
    max_prefs_per_user: int | None
    ranks_seen: bool
    only_seen: bool = False
    has_prior: bool

    @classmethod
    def of(cls, settings: ScoringSettings, events: EventMeaning, calibration: Calibration | None) -> Self:
        return cls(
            rule=settings.scoring,
            values=calibration.values if calibration else ScoringValues.before_calibration(settings, events),
            events=events,
            boolean_data=settings.boolean_data,
            max_prefs_per_user=settings.max_prefs_per_user,
            ranks_seen=settings.ranks_seen,
            only_seen=settings.only_seen,
            has_prior=settings.fill == "trending",
        )
