"""Damage to a store never changes an answer, is named, and does not outlast a rerun."""

import json
import os
import shutil
import threading

import pytest

from itemcf_tasks.engines import open_engine
from itemcf_tasks.errors import DamagedFileError
from itemcf_tasks.lookup import Store
from itemcf_tasks.pipeline import publishing
from itemcf_tasks.pipeline.runner import run_job, run_jobs
from itemcf_tasks.store import outputs
from tests.publishing.helpers import EVENTS, flip_bit, latest, plan_of, served_entry
from tests.stores.archives import ARCHIVES, unpack
from tests.support import assert_same, itemcf, manifest, run, table, write


def test_any_truncated_intermediate_file_is_redone_and_never_served(go, store, tmp_path):
    clean = table(run(tmp_path, EVENTS, "-n", 1, name="clean"))
    go("--memory", "128KB")
    served = itemcf("export", store).out, Store(store).explain(1, table(store)[10][1])
    for path in sorted((store / "work").glob("*/*/*/*")):
        shutil.copytree(store, copy := tmp_path / "copy", symlinks=True)
        os.truncate(copy / path.relative_to(store), path.stat().st_size // 2)
        assert (itemcf("export", copy).out, Store(copy).explain(1, table(store)[10][1])) == served
        itemcf("run", tmp_path / "ratings.csv", "-o", copy, "--memory", "128KB", "-n", 1)
        assert_same(table(copy), clean)
        shutil.rmtree(copy)


def test_a_damaged_run_does_not_block_later_ones(go, store):
    for day in (5, 6):
        go("--as-of", f"2026-01-0{day}")
    shutil.rmtree((store / "latest").resolve())
    go("--as-of", "2026-01-07")
    assert manifest(store)["facts"]["backtest"]["against_day"] == "2026-01-05"
    itemcf("rollback", store)
    assert latest(store) == "2026-01-05"


def test_publishing_again_rebuilds_a_damaged_run(go, store, tmp_path):
    with open_engine("embedded") as engine:
        plan = plan_of(tmp_path, engine)
        for _ in range(8):  # the entries differ only in their folder, and their names are random
            publishing.serve(plan, list(run_jobs(plan, engine))[-1].output)
            assert len(Store(store).recommend(1)) == 10
            part = next(store.glob("latest/recommendations/*")).resolve()
            os.truncate(part, 0)
            assert f"{part} is damaged" in itemcf("recommend", store, 1, ok=False).err
            assert f"{part} is damaged" in itemcf("export", store, ok=False).err


def test_a_damaged_plan_does_not_stop_a_publish(go, store):
    go("--as-of", "2026-01-07")
    os.truncate(next(store.glob("plans/*")), 10)
    go("--as-of", "2026-01-08")
    assert latest(store) == "2026-01-08"


def answers(store):
    run = Store(store).run()
    lists = [run.recommend(user) for user in range(0, 60, 7)]
    return lists, run.similar(3), run.for_basket([1, 2]), run.history(0), run.explain(0, lists[0][0].item)


def test_a_flipped_bit_in_a_published_file_is_named_and_changes_no_answer(go, store):
    go()
    expected = answers(store)
    noticed = 0
    for path in sorted(path for path in (store / "latest").resolve().rglob("*") if path.is_file()):
        flip_bit(path)
        try:
            assert answers(store) == expected  # These look-ups do not need every file.
        except DamagedFileError as error:
            assert error.uri == str(path)
            noticed += 1
        assert f"{path} is damaged" in itemcf("verify", store, ok=False).out
        flip_bit(path)
    assert noticed > 5
    itemcf("verify", store)


def test_a_damaged_run_is_not_exported_or_returned_to_and_a_rerun_rebuilds_it(go, store, tmp_path):
    go("--as-of", "2026-01-05")
    go("--as-of", "2026-01-06")
    expected = itemcf("export", store).out
    part = next(store.glob("latest/recommendations/*")).resolve()
    flip_bit(part)
    assert f"{part} is damaged" in itemcf("export", store, "--to", tmp_path / "out.csv", ok=False).err
    assert not (tmp_path / "out.csv").exists()

    go("--as-of", "2026-01-07")
    assert f"{part} is damaged" in itemcf("rollback", store, "--as-of", "2026-01-06", ok=False).err
    itemcf("rollback", store)
    assert latest(store) == "2026-01-05"
    assert go("--as-of", "2026-01-06").jobs(reused=False) == ["publish"]
    assert itemcf("export", store, "--as-of", "2026-01-06").out == expected
    itemcf("verify", store)


@pytest.mark.parametrize("job", ["readRatings", "itemIDIndex", "toUserVectors", "asMatrix"])
def test_a_flipped_bit_in_an_intermediate_file_is_computed_again(go, store, tmp_path, job):
    go("--end-phase", 1)
    for path in store.glob(f"work/{job}/*/*/*.arrow"):
        flip_bit(path)
    assert "is damaged, so it is computed again" in go("--start-phase", 2).err
    assert table(store) == table(run(tmp_path, EVENTS, name="clean"))


def test_mahouts_command_recomputes_a_damaged_last_output(go, tmp_path):
    command = [
        "itemsimilarity",
        "-i",
        tmp_path / "ratings.csv",
        "--tempDir",
        tmp_path / "temp",
        "-s",
        "SIMILARITY_COSINE",
    ]
    itemcf(*command, "-o", tmp_path / "first")
    flip_bit(next(tmp_path.glob("temp/work/asMatrix/*/*/*.arrow")))
    assert "computed again" in itemcf(*command, "-o", tmp_path / "second").err
    assert (tmp_path / "second/part-r-00000").read_text() == (tmp_path / "first/part-r-00000").read_text() != ""


@pytest.mark.slow
def test_damage_that_a_spark_task_finds_is_computed_again(go, store, tmp_path, spark):
    go("--end-phase", 2, "--engine", "spark")
    flip_bit(next(store.glob("work/toUserVectors/*/*/users-*")))
    assert "is damaged, so it is computed again" in go("--engine", "spark").err
    assert_same(table(store), table(run(tmp_path, EVENTS, name="clean")))
    itemcf("verify", store)


@pytest.mark.parametrize("harm", [flip_bit, lambda path: path.write_bytes(b"")], ids=["flipped", "empty"])
def test_damage_to_the_stores_records_changes_nothing_and_can_be_repaired(go, store, tmp_path, harm):
    for day in (5, 6):
        go("--as-of", f"2026-01-0{day}")
    itemcf("rollback", store)
    expected = itemcf("export", store).out
    records = [*store.glob("*.json"), *store.glob("ledger/**/*.json"), *store.glob("plans/*")]
    for number, record in enumerate([*records, next(store.glob("work/*/*/*/manifest.json"))]):
        copy = shutil.copytree(store, tmp_path / f"copy-{number}", symlinks=True)
        damaged = copy / record.relative_to(store)
        harm(damaged)
        assert itemcf("export", copy).out == expected
        assert str(damaged) in itemcf("verify", copy, ok=False).out
        itemcf("verify", copy, "--repair")
        itemcf("verify", copy)
        assert latest(copy) == "2026-01-05"


def test_a_run_replaces_an_empty_pointer(go, store):
    go()
    (store / "latest.json").write_text("")
    go()
    assert served_entry(store)


def test_an_entry_without_a_copy_is_passed_over_only_if_the_same_run_stays_served(tmp_path):
    store = unpack(ARCHIVES[0], tmp_path) / "store"
    entries = {json.loads(path.read_text())["status"]: path for path in store.glob("ledger/*")}
    entries["trial"].write_text("")
    entries["rollback"].rename(tmp_path / "rollback")
    entries["rollback"].write_text("")
    assert "it is not certain which run is served" in itemcf("export", store, ok=False).err
    (tmp_path / "rollback").rename(entries["rollback"])
    ran = itemcf("export", store)
    assert str(entries["trial"]) in ran.err
    assert ran.out == (tmp_path / "recommendations.csv").read_text()


def test_a_store_of_format_1_is_verified_by_its_sizes(tmp_path):
    store = unpack(ARCHIVES[0], tmp_path) / "store"
    assert "have no checksums" in itemcf("verify", store).out
    os.truncate(next(store.glob("latest/recommendations/*")), 10)
    assert "is damaged" in itemcf("verify", store, ok=False).out


def test_a_commit_waits_for_a_file_that_it_cannot_see_yet(tmp_path):
    late = tmp_path / "rows-00000.arrow"
    writer = threading.Timer(0.3, write(tmp_path / "draft", [["row"]]).rename, [late])
    writer.start()
    sizes, _ = outputs.contents(str(tmp_path), [str(late)], written={})
    assert sizes == {late.name: 4}


def test_a_job_whose_file_never_appears_does_not_commit(go, store, tmp_path, monkeypatch):
    monkeypatch.setattr(outputs, "VISIBLE_WITHIN", 0)
    with open_engine("embedded") as engine:
        run_tasks = engine.map

        def on_another_disk(function, tasks):
            results = run_tasks(function, tasks)
            for path in store.glob("work/readRatings/*/*/*"):
                path.unlink()
            return results

        monkeypatch.setattr(engine, "map", on_another_disk)
        with pytest.raises(OSError, match="cannot be seen whole from here"):
            run_job(plan_of(tmp_path, engine), "readRatings", engine)
    assert list(store.glob("work/*/*/*/manifest.json")) == []
