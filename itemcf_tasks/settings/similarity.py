"""How items are compared."""

import re
from typing import Annotated, Any

from pydantic import field_validator

from itemcf_tasks.settings.fields import AS_PAIRS, OrNone, setting
from itemcf_tasks.settings.running import Budget

# The built-in measures, and their classes in itemcf_tasks.measures. Mahout's classes have the same names.
MEASURES = {
    "SIMILARITY_COOCCURRENCE": "CooccurrenceCount",
    "SIMILARITY_LOGLIKELIHOOD": "Loglikelihood",
    "SIMILARITY_TANIMOTO_COEFFICIENT": "TanimotoCoefficient",
    "SIMILARITY_CITY_BLOCK": "CityBlock",
    "SIMILARITY_COSINE": "Cosine",
    "SIMILARITY_PEARSON_CORRELATION": "PearsonCorrelation",
    "SIMILARITY_EUCLIDEAN_DISTANCE": "EuclideanDistance",
    "SIMILARITY_DAMPED": "Damped",
}
JAVA_MEASURES = {
    f"org.apache.mahout.math.hadoop.similarity.cooccurrence.measures.{class_name}Similarity": name
    for name, class_name in MEASURES.items()
}


class UserDamping(Budget):
    user_damping: float = setting(
        "Similarity",
        0.5,
        "In SIMILARITY_DAMPED and in the learned weights, a user with n items counts 1/n to this power.",
        ge=0,
        le=2,
    )


class MeasureSettings(UserDamping):
    """The settings of normsAndTranspose. A measure finds them in `self.settings`."""

    similarity_classname: str = setting(
        "Similarity", "SIMILARITY_DAMPED", "The similarity measure: a built-in name, or a dotted path to your own."
    )
    measure_options: Annotated[dict[str, Any] | None, AS_PAIRS] = setting(
        "Similarity", None, "The options that a measure of your own declares, as in `power=2`."
    )
    item_damping: float = setting(
        "Similarity", 0.5, "SIMILARITY_DAMPED: divide by the item's own popularity to this power.", ge=0, le=2
    )
    neighbour_damping: float = setting(
        "Similarity", 0.5, "SIMILARITY_DAMPED: divide by the neighbour's popularity to this power.", ge=0, le=2
    )
    shrinkage: float = setting(
        "Similarity", 0.99, "SIMILARITY_DAMPED: this many of any two items' shared users are put down to chance.", ge=0
    )

    @field_validator("similarity_classname")
    @classmethod
    def _check_measure(cls, name: str) -> str:
        name = JAVA_MEASURES.get(name, name)
        if name not in MEASURES and not re.fullmatch(r"\w+(\.\w+)+", name):
            raise ValueError(f"use one of {', '.join(MEASURES)}, or a dotted path to your own measure")
        return name


class NeighbourSettings(MeasureSettings):
    """The settings of pairwiseSimilarity."""

    max_similarities_per_item: int = setting("Similarity", 100, "Neighbours kept for each item.", ge=1)
    threshold: OrNone[float] = setting(
        "Similarity", None, "Keep similarities at or above this. Without it, the positive ones are kept."
    )


class FitSettings(UserDamping):
    """The settings of fitWeights."""

    ridge: float = setting("Similarity", 48.0, "How strongly the learned weights are pulled towards 0, in users.", gt=0)
    fit_steps: int = setting("Similarity", 3, "The conjugate-gradient steps that learn the weights.", ge=1, le=1000)
