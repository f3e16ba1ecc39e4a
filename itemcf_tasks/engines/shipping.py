"""Packs this package, and the package of a user's measure, for Spark's executors."""

import hashlib
import io
import zipfile
from collections.abc import Iterable, Iterator
from importlib.util import find_spec
from pathlib import Path


def pack(packages: Iterable[str], folder: str) -> str:
    """Write a zip of the packages' sources into the folder, and return its path.

    The same sources always give the same name and the same bytes, so a Spark that already has the zip can keep it.
    """
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for package in dict.fromkeys(packages):
            for name, source in _entries(package):
                archive.writestr(zipfile.ZipInfo(name), source)  # A bare ZipInfo has a fixed date.
    digest = hashlib.sha256(content.getvalue()).hexdigest()[:16]
    target = Path(folder, f"itemcf-{digest}.zip")
    target.write_bytes(content.getvalue())
    return str(target)


def _entries(package: str) -> Iterator[tuple[str, bytes]]:
    """The name and content of each entry for a top-level package or module."""
    spec = find_spec(package)
    if spec is None:
        return
    for location in spec.submodule_search_locations or [str(spec.origin)]:
        root = Path(location)
        for path in sorted([root, *root.rglob("*")]):
            name = str(path.relative_to(root.parent))
            if path.suffix == ".py":
                yield name, path.read_bytes()
            elif path.is_dir() and path.name != "__pycache__":
                yield f"{name}/", b""  # Python finds a namespace package only by its folder's entry.
