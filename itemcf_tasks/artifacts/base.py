"""What all artifacts share: how their files are named in a manifest, and what each can say about itself."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Annotated, Any, Generic, Self, TypeVar

import pyarrow as pa
from pydantic import AfterValidator, BaseModel, ConfigDict, PlainSerializer, SerializationInfo, ValidationInfo

from itemcf_tasks.store import outputs
from itemcf_tasks.store.outputs import Manifest

Rename = Callable[[str], str]
Rows = Iterator[pa.Table]


def _renamed(uri: str, info: SerializationInfo | ValidationInfo) -> str:
    rename: Rename | None = info.context
    return rename(uri) if rename else uri


File = Annotated[str, AfterValidator(_renamed), PlainSerializer(_renamed)]
"""The URI of a file in the store. A manifest lists every field of this type, and holds it as a relative path."""


class Stored(BaseModel, frozen=True):
    """A value that can be written into a manifest, alone or as a part of another."""

    model_config = ConfigDict(defer_build=True)  # A process imports many of these that it never uses.

    def to_facts(self, rename: Rename) -> dict[str, Any]:
        return self.model_dump(mode="json", context=rename)

    def all_files(self) -> list[str]:
        found: dict[str, str] = {}
        self.to_facts(lambda uri: found.setdefault(uri, uri))
        return list(found)

    def with_files_renamed(self, rename: Rename) -> Self:
        return self.model_validate(self.to_facts(rename))


class Artifact(Stored, frozen=True):
    """What a job hands on. It may contain earlier artifacts, whose files it then shares."""

    def counters(self) -> dict[str, int]:
        """The job's counters, under Mahout's names where Mahout has them. Airflow shows them in XCom."""
        raise NotImplementedError

    def rows(self) -> Rows:
        """The content as plain rows under the original ids, for `itemcf export --table JOB`."""
        raise NotImplementedError

    def notes(self) -> list[str]:
        """Sentences that the user should see when the job has run."""
        return []


A = TypeVar("A", bound=Artifact)


@dataclass(frozen=True)
class Output(Generic[A]):
    """A job's committed attempt."""

    folder: str
    manifest: Manifest
    artifact: A


def load(folder: str, manifest: Manifest, kind: type[A]) -> Output[A]:
    artifact = kind.model_validate(manifest.facts, context=partial(outputs.resolve, folder))
    return Output(folder, manifest, artifact)
