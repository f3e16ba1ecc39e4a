"""Answers from a published run: the Python API behind `itemcf recommend`, `itemcf similar` and the explorer."""

from itemcf_tasks.lookup.answers import Answers, Contribution, Id, Item, Neighbour, Recommendation, Seen
from itemcf_tasks.lookup.run import Run
from itemcf_tasks.lookup.store import Store

__all__ = ["Answers", "Contribution", "Id", "Item", "Neighbour", "Recommendation", "Run", "Seen", "Store"]
