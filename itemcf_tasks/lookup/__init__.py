"""Answers from a published run: the Python API behind `itemcf recommend`, `itemcf similar` and the explorer."""

from itemcf_tasks.lookup.run import Contribution, Item, Neighbour, Recommendation, Run, Seen, Store

__all__ = ["Contribution", "Item", "Neighbour", "Recommendation", "Run", "Seen", "Store"]
