"""Item-based collaborative filtering: Mahout's jobs, on Spark or embedded.

from itemcf_tasks import evaluate, fit

store = fit(ratings, "store")
store.recommend(42)
print(evaluate(ratings))
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from itemcf_tasks.api.evaluating import evaluate, tune
    from itemcf_tasks.api.fitting import fit
    from itemcf_tasks.errors import ItemcfError
    from itemcf_tasks.lookup import Store

__all__ = ["ItemcfError", "Store", "evaluate", "fit", "tune"]

# These are imported on first use, because parsing the DAG imports this package and must not load Numba.
_MODULES = {
    "ItemcfError": "errors",
    "Store": "lookup",
    "evaluate": "api.evaluating",
    "fit": "api.fitting",
    "tune": "api.evaluating",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_MODULES[name]}"), name)
