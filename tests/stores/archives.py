import tarfile
from pathlib import Path

ARCHIVES = sorted(Path(__file__).parent.glob("format-*.tar.gz"))


def unpack(archive, folder):
    with tarfile.open(archive) as packed:
        packed.extractall(folder, filter="data")
    return folder
