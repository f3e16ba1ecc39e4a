"""The settings that `tune` searches, and their ranges."""

from optuna.distributions import BaseDistribution, FloatDistribution, IntDistribution

from itemcf_tasks.settings import Settings

SIMILARITY: dict[str, BaseDistribution] = {
    "user_damping": FloatDistribution(0, 1.5, step=0.05),
    "item_damping": FloatDistribution(0.3, 1.2, step=0.05),
    "neighbour_damping": FloatDistribution(0, 0.8, step=0.05),
    "shrinkage": FloatDistribution(0, 3, step=0.25),
    "trend_prior": FloatDistribution(3, 1000, log=True),
    "max_similarities_per_item": IntDistribution(20, 500, log=True),
}
TIME: dict[str, BaseDistribution] = {
    "trend_boost": FloatDistribution(0, 1.5, step=0.05),
    "half_life": FloatDistribution(1, 365, log=True),
    "recency": FloatDistribution(1, 200, log=True),
}


def search_space(settings: Settings, is_timed: bool) -> dict[str, BaseDistribution]:
    space = SIMILARITY | (TIME if is_timed else {})
    if settings.similarity_classname != "SIMILARITY_DAMPED":
        return {name: values for name, values in space.items() if name in ("max_similarities_per_item", "recency")}
    return space
