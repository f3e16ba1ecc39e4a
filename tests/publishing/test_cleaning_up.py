"""What `keep_work`, `retention` and `itemcf purge` remove, and what they keep."""

import shutil
from datetime import timedelta

import pytest

from itemcf_tasks.errors import ItemcfError
from itemcf_tasks.lookup import Store
from tests.publishing.helpers import flip_bit, latest, snapshot
from tests.stores.archives import ARCHIVES, unpack
from tests.support import DAY, itemcf, runs, write


def test_cleaning_up(go, store, tmp_path, clock):
    go("--as-of", "2026-01-05")
    old_work = list((store / "work").glob("*/*/*"))
    theirs = [write(folder / "notes.txt", [["mine"]]) for folder in (old_work[0], store / "work", store / "latest")]
    theirs = [path.resolve() for path in theirs]
    go("--as-of", "2026-01-06")
    abandoned = write(store / f"work/asMatrix/{'0' * 16}/20260101T000000000000-abcdef/rows-00000.arrow", [["half"]])
    go("--as-of", "2026-01-04")
    assert all((folder / "manifest.json").exists() for folder in old_work) and not abandoned.exists()

    clock.shift(timedelta(days=10))
    go("--as-of", "2026-01-03")
    assert [path for folder in old_work for path in folder.glob("*")] == theirs[:1]
    assert len(runs(store)) == 4 and itemcf("export", store, "--as-of", "2026-01-05").out
    assert go("--as-of", "2026-01-06", "-n", 2).jobs(reused=False) == ["aggregateAndRecommend", "publish"]
    go("--as-of", "2026-01-07", "--retention", 9)
    # The run of the 3rd is recent too. Those of the 4th and 5th have expired, and so has the first one of the 6th.
    assert [entry["day"] for entry in runs(store)] == ["2026-01-03", "2026-01-06", "2026-01-07"]
    assert len(list(store.glob("runs/*/*/manifest.json"))) == 3
    assert all(path.exists() for path in theirs)


def test_retention_keeps_a_run_to_roll_back_to(go, store, clock):
    for day in (5, 6):
        go("--as-of", f"2026-01-0{day}")
    clock.shift(timedelta(days=30))
    go("--as-of", "2026-01-07", "--retention", 1)
    assert [entry["day"] for entry in runs(store)] == ["2026-01-06", "2026-01-07"]
    itemcf("rollback", store)
    assert latest(store) == "2026-01-06"


def test_a_reader_whose_run_is_removed_is_told_so(go, store):
    go("--as-of", "2026-01-05")
    reader = Store(store).run()
    go("--as-of", "2026-01-06")
    itemcf("purge", store, "--yes")
    with pytest.raises(ItemcfError, match="its run has been removed"):
        reader.recommend(1)


def test_the_plans_and_work_of_release_0_1_are_cleaned_up(tmp_path, clock):
    store = unpack(ARCHIVES[0], tmp_path) / "store"
    old = [*store.glob("plans/*"), *store.glob("work/*/*")]
    clock.move_to(max(path.stat().st_mtime for path in old) + 10 * DAY)
    itemcf("run", tmp_path / "ratings.csv", "-o", store, "--max-bad-rows", 1)
    assert [path for path in old if path.exists()] == []
    assert len(runs(store)) == 5


def holders(text, *folders):
    """The files that hold the text. Nothing in a store is compressed."""
    paths = [path for folder in folders for path in folder.rglob("*") if path.is_file()]
    return [path for path in paths if text.encode() in path.read_bytes()]


def test_after_the_manuals_steps_no_file_holds_an_erased_user(tmp_path):
    earlier = unpack(ARCHIVES[0], tmp_path / "earlier")
    store = shutil.copytree(earlier / "store", tmp_path / "store")  # This turns the link `latest` into a folder.
    ratings = earlier / "ratings.csv"
    temp = tmp_path / "temp"
    lines = ratings.read_text().splitlines(keepends=True)
    user = "u17"
    flags = [ratings, "-o", store, "--max-bad-rows", 2]

    own_line = next(line for line in lines if line.startswith(f"{user},"))
    ratings.write_text("".join(lines) + own_line.rstrip() + " is not a time\n")
    itemcf("run", *flags, "--as-of", "2026-01-10")
    itemcf("run", *flags, "--trial", "--temp-dir", temp)
    itemcf("run", *flags, "--end-phase", 1, "--transpose")
    unfinished = store / f"work/aJobOfLongAgo/{'0' * 16}/20990101T000000000000-abcdef"
    write(unfinished / ".users-00000.arrow.0123abcd.draft", [[user]])
    places = {path.relative_to(tmp_path).parts[1].split("-")[0] for path in holders(user, store, temp)}
    assert places >= {"runs", "work", ".latest", "itemcf"}
    assert "rejected.csv" in [path.name for path in holders(user, store)]

    ratings.write_text("".join(line for line in lines if not line.startswith(f"{user},")))
    itemcf("run", *flags)
    before = snapshot(store)
    assert "add --yes" in itemcf("purge", store, ok=False).err
    assert snapshot(store) == before
    served = itemcf("export", store).out
    itemcf("purge", store, "--yes")

    assert holders(user, store, temp) == []
    assert list(store.glob("plans/*")) == []
    assert len(runs(store)) == 1
    assert itemcf("export", store).out == served
    itemcf("verify", store)


def test_a_purge_names_files_that_are_not_ours_and_never_leaves_only_a_damaged_run(go, store):
    go("--as-of", "2026-01-05")
    theirs = write((store / "latest").resolve() / "notes.txt", [["mine"]])
    go("--as-of", "2026-01-06")
    flip_bit(next(store.glob("latest/recommendations/*")))
    assert "is damaged" in itemcf("purge", store, "--yes", ok=False).err
    assert len(runs(store)) == 2
    go("--as-of", "2026-01-06")
    assert str(theirs) in itemcf("purge", store, "--yes").err
    assert theirs.exists()
