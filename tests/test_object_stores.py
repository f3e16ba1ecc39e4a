"""Which file systems may hold a store, and what a clean-up leaves on S3."""

import pytest
from pyarrow import fs

from itemcf_tasks.errors import ItemcfError
from itemcf_tasks.pipeline import cleanup
from itemcf_tasks.store import layout
from tests.support import itemcf, random_events, write


@pytest.mark.parametrize("scheme", ["gs", "abfs", "abfss", "hdfs"])
def test_a_file_system_that_is_not_tested_cannot_hold_a_store(scheme):
    with pytest.raises(ItemcfError, match=f"cannot be on {scheme}://"):
        layout.check_place(f"{scheme}://bucket/store")


@pytest.mark.parametrize("flag", ["--output", "--temp-dir"])
def test_a_run_checks_the_place_of_its_store_and_of_its_work(tmp_path, flag):
    ratings = write(tmp_path / "ratings.csv", random_events())
    refused = itemcf("run", ratings, "--output", tmp_path / "store", flag, "other://bucket/store", ok=False)
    assert "cannot be on other://" in refused.err


@pytest.mark.slow
def test_a_clean_up_on_s3_leaves_no_empty_folders_for_what_it_removed(bucket, tmp_path):
    for seed in range(2):
        itemcf("run", write(tmp_path / "ratings.csv", random_events(seed)), "--output", "s3://bucket/store", "--force")
    cleanup.purge("s3://bucket/store")
    work = bucket.get_file_info(fs.FileSelector("bucket/store/work", recursive=True, allow_not_found=True))
    assert [entry.path for entry in work if entry.path.count("/") > 3] == []  # Only a folder for each job may stay.
    assert len(bucket.get_file_info(fs.FileSelector("bucket/store/runs"))) == 1
