"""Which files an input names: folders, globs, partitions and other file systems."""

import pytest

from tests.forms import HEADER, ROWS, events, json_lines
from tests.support import itemcf, write


def test_files_folders_and_globs_in_different_forms(tmp_path, engine):
    write(tmp_path / "a/part-0.csv", ROWS[:7], ",".join(HEADER))
    write(tmp_path / "a/part-1.csv", ROWS[7:14])
    write(tmp_path / "a/sub/x.csv", [row[::-1] for row in ROWS[14:21]], ",".join(HEADER[::-1]))
    for passed_over in ("a/_SUCCESS", "a/.part-0.csv.crc", "a/_temporary/part-9", "a/README.txt", "b/other.txt"):
        write(tmp_path / passed_over, [["not ratings"]])
    write(tmp_path / "a/empty.csv", [], ",".join(HEADER))
    (tmp_path / "b/rest.jsonl").write_text(json_lines(ROWS[21:]))
    inputs = [tmp_path / "a", tmp_path / "b/*.jsonl", tmp_path / "a/part-0.csv"]
    for _ in range(2):  # the second time, the store is in the input folder
        itemcf("run", *inputs, "-o", tmp_path / "a/store", *engine)
        assert events(tmp_path / "a/store") == ROWS


def test_a_file_without_a_header_does_not_borrow_one_from_another_folder(tmp_path):
    write(tmp_path / "in/a/x.csv", [row[::-1] for row in ROWS], ",".join(HEADER[::-1]))
    write(tmp_path / "in/b/y.csv", ROWS)
    assert "give both one" in itemcf("run", tmp_path / "in", "-o", tmp_path / "store", ok=False).err


def test_spark_reads_through_hadoops_file_systems(tmp_path, spark):
    write(tmp_path / "data/ratings.csv", ROWS)
    flags = ["viewfs://test/mounted", "-o", tmp_path / "store"]
    assert "only the Spark engine" in itemcf("run", *flags, ok=False).err
    hadoop = spark.session.sparkContext._jsc.hadoopConfiguration()
    hadoop.set("fs.viewfs.mounttable.test.link./mounted", f"file://{tmp_path}/data")
    itemcf("run", *flags, "--engine", "spark")
    assert events(tmp_path / "store") == ROWS


@pytest.mark.parametrize(
    ("folder", "is_event_date"),
    [
        ("dt=20260102", True),
        ("InvoiceDate=2026-01-02", True),
        ("date=2026-01-02%2000%3A00%3A00.000000000", True),
        ("year=2026/month=1/day=2", True),
        ("signup_date=2026-01-02", False),
        ("snapshot_date=2026-01-02", False),
    ],
)
def test_only_a_partition_by_the_events_date_is_pruned(tmp_path, folder, is_event_date):
    write(tmp_path / "in" / folder / "a.csv", ROWS)
    write(tmp_path / "in/b.csv", ROWS)
    ran = itemcf("run", tmp_path / "in", "-o", tmp_path / "store", "--as-of", "2026-02-01", "--window", 20)
    assert f" of {len(ROWS) * (1 if is_event_date else 2)} rows" in ran.err
