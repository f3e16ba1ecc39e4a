"""Shortens the start of the command's own process. A program that imports itemcf is never treated this way."""

import sys


class _PandasRefuser:
    def find_spec(self, name: str, *_: object) -> None:
        if name == "pandas":
            raise ImportError(name)


def load_arrow_without_pandas() -> None:
    """Arrow imports pandas, if it is installed, to see whether its first array is a Series. That takes 0.2 s.

    Arrow looks only once, so from then on it behaves as in a plain install, which has no pandas.
    """
    import pyarrow

    refuser = _PandasRefuser()
    sys.meta_path.insert(0, refuser)
    try:
        pyarrow.array([0])
    finally:
        sys.meta_path.remove(refuser)
