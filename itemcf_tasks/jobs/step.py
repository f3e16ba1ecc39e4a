from dataclasses import dataclass

from itemcf_tasks.engines import Engine
from itemcf_tasks.pipeline.plan import Plan
from itemcf_tasks.settings import Settings
from itemcf_tasks.store.outputs import Output


@dataclass(frozen=True)
class Step:
    """All that a job is given."""

    plan: Plan
    engine: Engine
    inputs: dict[str, Output]  # by job
    folder: str  # this attempt's own
    num_users: int | None

    @property
    def settings(self) -> Settings:
        return self.plan.settings

    def path(self, role: str, number: int = 0) -> str:
        return f"{self.folder}/{role}-{number:05}.arrow"

    def paths(self, role: str, count: int) -> list[str]:
        return [self.path(role, number) for number in range(count)]
