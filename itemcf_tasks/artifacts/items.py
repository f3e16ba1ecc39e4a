"""The output of itemIDIndex."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from itemcf_tasks.artifacts.base import Artifact, File, Rows
from itemcf_tasks.artifacts.blocks import Block


@dataclass(frozen=True)
class IdList(Block):
    ids: pa.Array


class ItemIndex(Artifact, frozen=True):
    """The items' ids in order of their numbers, which count from 0 and start with the most frequent item."""

    file: File  # an IdList
    size: int

    def ids(self) -> pa.Array:
        return IdList.read(self.file).ids

    def counters(self) -> dict[str, int]:
        return {"numItems": self.size}

    def rows(self) -> Rows:
        yield pa.table({"item": self.ids(), "index": np.arange(self.size)})
