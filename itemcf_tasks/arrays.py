"""Names for NumPy arrays in type annotations. They live here so that an annotation does not import Numba."""

from typing import Any, TypeAlias

import numpy as np

Array: TypeAlias = np.ndarray[Any, Any]
