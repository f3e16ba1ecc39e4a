"""Packs this package, and a user's measure, for Spark's executors."""

import hashlib
import io
import zipfile
from importlib.util import find_spec
from pathlib import Path


def pack(modules: list[str], folder: str) -> str:
    """A zip of the sources of top-level modules. The same sources give the same name and the same bytes."""
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for spec in filter(None, map(find_spec, dict.fromkeys(modules))):
            for root in map(Path, spec.submodule_search_locations or [str(spec.origin)]):
                for path in sorted([root, *root.rglob("*")]):
                    name = str(path.relative_to(root.parent))
                    if path.suffix == ".py":
                        archive.writestr(zipfile.ZipInfo(name), path.read_bytes())
                    elif path.is_dir() and path.name != "__pycache__":  # a namespace package is found by its entry
                        archive.writestr(zipfile.ZipInfo(f"{name}/"), b"")
    target = Path(folder, f"itemcf-{hashlib.sha256(content.getvalue()).hexdigest()[:16]}.zip")
    target.write_bytes(content.getvalue())
    return str(target)
