"""How a run is carried out."""

import re
from typing import Annotated, Self

from pydantic import field_validator, model_validator

from itemcf_tasks.settings.fields import IN_DAYS, Group, setting

_BYTES_IN = {"KB": 2**10, "MB": 2**20, "GB": 2**30}


class Budget(Group):
    """Every job that sizes its tasks has this among its settings."""

    memory: str = setting("Running", "512MB", "The memory budget of one task. Blocks are sized from it.")

    @field_validator("memory")
    @classmethod
    def _check_size(cls, size: str) -> str:
        if not re.fullmatch(r"[1-9]\d*[KMG]B?", size.upper()):
            raise ValueError("use a size such as 512MB or 2GB")
        return size.upper().removesuffix("B") + "B"

    @property
    def memory_bytes(self) -> int:
        return int(self.memory[:-2]) * _BYTES_IN[self.memory[-2:]]

    @property
    def block_ratings(self) -> int:
        """The ratings in one block. Sorting takes about 100 bytes a rating, and small blocks stay in the cache."""
        return self.memory_bytes // 256


class RunningSettings(Group):
    """No job is given these, and they never change a run's recommendations."""

    start_phase: int = setting("Running", 0, "The first phase to run.", ge=0, le=3)
    end_phase: int = setting("Running", 3, "The last phase to run.", ge=0, le=3)
    temp_dir: str | None = setting("Running", None, "Where intermediate outputs go, if not into the store.")
    output_path_for_similarity_matrix: str | None = setting(
        "Running", None, "Also write the similarities to this folder, in Mahout's text format."
    )
    max_shrink: float = setting(
        "Running", 0.05, "Hold a run back if more than this share of the served run's events are gone.", ge=0, le=1
    )
    keep_work: Annotated[float, IN_DAYS] = setting(
        "Running", 2.0, "Days for which unused intermediate outputs are kept.", ge=1
    )
    retention: Annotated[float | None, IN_DAYS] = setting(
        "Running", None, "Remove runs made more than this many days ago. Without it, all are kept.", gt=0
    )

    @model_validator(mode="after")
    def _check_phases(self) -> Self:
        if self.start_phase > self.end_phase:
            raise ValueError("start_phase must not be after end_phase")
        return self
