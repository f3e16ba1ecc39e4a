"""Flags, phases, configuration and a user's own measure."""

import subprocess
import sys

import pytest

from itemcf_tasks.pipeline.graph import JOBS
from tests.support import MAHOUT_SUM, itemcf, manifest, random_events, run, scores, table, write

JAVA_COSINE = "org.apache.mahout.math.hadoop.similarity.cooccurrence.measures.CosineSimilarity"


@pytest.fixture
def ratings(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return write(tmp_path / "ratings.csv", random_events())


def parts(folder):
    return "".join(part.read_text() for part in sorted(folder.glob("part-r-*")))


def test_mahouts_spellings_are_all_one_command(ratings, tmp_path):
    itemcf("recommenditembased", "--input", ratings, "--output", "a", "-s", "SIMILARITY_COSINE", "-n", 3, "-b", "true")
    hadoop = [f"-Dmapred.input.dir={ratings}", "-D", "mapred.output.dir=b"]
    itemcf(
        "recommenditembased", *hadoop, "--similarityClassname", JAVA_COSINE, "--numRecommendations", 3, "--booleanData"
    )
    assert parts(tmp_path / "a") == parts(tmp_path / "b") != ""


def test_mahouts_lines_may_mix_commas_tabs_and_missing_values(tmp_path):
    (tmp_path / "in").mkdir()
    (tmp_path / "in/part-0").write_text("1,10,2\n1\t11\n2,10\n2,11\t3,extra\n")
    (tmp_path / "in/_SUCCESS").write_text("")
    itemcf("itemsimilarity", "-i", tmp_path / "in", "-o", tmp_path / "out", "-s", "SIMILARITY_COSINE")
    assert parts(tmp_path / "out") == "10\t11\t0.70710677\n"  # (2*1 + 1*3) / sqrt(5 * 10)


def test_mahouts_third_field_is_the_value_however_large(tmp_path):
    ratings = write(tmp_path / "large.csv", [(1, 10, 2 * 10**8), (1, 11, 10**8), (2, 10, 10**8), (2, 11, 3 * 10**8)])
    itemcf("itemsimilarity", "-i", ratings, "-o", tmp_path / "out", "-s", "SIMILARITY_COSINE")
    assert parts(tmp_path / "out") == "10\t11\t0.70710677\n"


@pytest.mark.parametrize("shared", ['export.connection = "db"', 'outputPathForSimilarityMatrix = "m"', 'store = "s"'])
def test_two_recommenders_cannot_write_to_one_place(ratings, tmp_path, shared):
    (tmp_path / "two.toml").write_text(f"{shared}\n[recommenders.films]\n[recommenders.books]\n")
    assert "two recommenders share" in itemcf("run", ratings, "--config", "two.toml", ok=False).err


def test_itemsimilarity_spells_the_sampling_limits_its_own_way(ratings):
    assert "USER_RATINGS_USED=120 " in itemcf("itemsimilarity", "-i", ratings, "-o", "a", "--maxPrefsPerUser", 2).err
    assert "USER_RATINGS_USED=120 " not in itemcf("itemsimilarity", "-i", ratings, "-o", "b", "--maxPrefs", 2).err


def test_an_existing_output_is_refused_and_overwrite_removes_only_parts(ratings, tmp_path):
    stale, notes = write(tmp_path / "out/part-r-00007", [["old"]]), write(tmp_path / "out/notes.txt", [["mine"]])
    assert "--overwrite" in itemcf("recommenditembased", "-i", ratings, "-o", "out", ok=False).err
    itemcf("recommenditembased", "-i", "missing.csv", "-o", "out", "--overwrite", ok=False)
    assert stale.exists()
    itemcf("recommenditembased", "-i", ratings, "-o", "out", "--overwrite")
    assert notes.exists() and not stale.exists()


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--sequencefileOutput"], "--sequencefileOutput is not supported"),
        (["-Dmapred.reduce.tasks=4"], "-Dmapred.reduce.tasks is not supported"),
        (["-u", "users.txt"], "-u is not supported"),
        (["--time-format", "YYYY-MM-DD"], "use strptime's codes"),
        (["--numRecomendations", 3], "did you mean --numRecommendations"),
        (["-n", 0], "num_recommendations cannot be '0'"),
        (["-s", "COSINE"], "use one of SIMILARITY_COOCCURRENCE"),
        (["-s", "os.system"], "must subclass"),
        (["--usersFile", "a", "-uif", "b"], "user_item_file goes with neither"),
        (["--usersFile", "missing.txt"], "no input file at"),
        (["-mp", 1000], "lower --min-prefs-per-user"),
    ],
)
def test_what_is_wrong_is_named(ratings, flags, message):
    assert message in itemcf("recommenditembased", "-i", ratings, "-o", "out", *flags, ok=False).err


def test_the_similarity_matrix_is_written_on_request(ratings, tmp_path):
    itemcf("itemsimilarity", "-i", ratings, "-o", "pairs")
    itemcf("recommenditembased", "-i", ratings, "-o", "out", "--outputPathForSimilarityMatrix", "a")
    for count in (1, 2):
        itemcf("run", ratings, "-o", "store", "--profile", "mahout", "-opfsm", "b", "-n", count)
    assert parts(tmp_path / "a") == parts(tmp_path / "b") == parts(tmp_path / "pairs") != ""
    assert "no run wrote" in itemcf("run", ratings, "-o", "store", "-opfsm", "pairs", ok=False).err


def test_phases_run_one_at_a_time(ratings, tmp_path):
    command = ["recommenditembased", "-i", ratings, "-o", "out", "--tempDir", "kept"]
    assert "run phase 0 first" in itemcf(*command, "--startPhase", 2, ok=False).err
    itemcf(*command, "--endPhase", 0)
    assert "run phase 1 first" in itemcf(*command, "--startPhase", 2, ok=False).err
    for phase in (1, 2, 3):
        assert not (tmp_path / "out").exists()
        itemcf(*command, "--startPhase", phase, "--endPhase", phase)
    itemcf("recommenditembased", "-i", ratings, "-o", "whole")
    assert parts(tmp_path / "out") == parts(tmp_path / "whole") != ""


def test_a_temp_dir_takes_the_intermediate_outputs(ratings, tmp_path):
    itemcf("run", ratings, "-o", "store", "--tempDir", "elsewhere")
    assert not (tmp_path / "store/work").exists() and list(tmp_path.glob("elsewhere/*/work/asMatrix"))
    assert itemcf("export", "store", "--table", "asMatrix").out.startswith("item,neighbour,score,rank\n")


def test_every_job_can_be_shown_under_the_original_ids(tmp_path):
    rows = [(f"u{user}", f"i{item}", *rest) for user, item, *rest in random_events()]
    flags = ["--filterFile", write(tmp_path / "pairs.csv", [("u1", "i30")]), "--memory", "64KB", "--min-rating", 0]
    store = run(tmp_path, rows, *flags, "--catalog", write(tmp_path / "titles.csv", [("i1", "Pot")], "item,title"))
    assert "\nrecency,4,false\n" in itemcf("export", store, "--table", "calibrate").out
    for job in JOBS.keys() - {"calibrate"}:
        header, *lines = (line.split(",") for line in itemcf("export", store, "--table", job).out.splitlines())
        assert {line[header.index("item")] for line in lines} <= {row[1] for row in rows} and lines, job
    shown = itemcf("export", store, "--table", "toItemVectors").out.split()[1:]
    assert {tuple(line.split(",")[1::-1]) for line in shown} == {row[:2] for row in rows}


def test_the_configuration_file_is_read_from_its_own_folder_and_flags_win(ratings, tmp_path):
    config = tmp_path / "etc/itemcf.toml"
    config.parent.mkdir()
    config.write_text(
        'input = "../ratings.csv"\n[settings]\nnumRecommendations = 2\n'
        '[recommenders.a]\nstore = "a"\n[recommenders.b]\nstore = "b"\nsettings.profile = "mahout"\n'
    )
    assert "choose one with --name" in itemcf("run", "--config", config, ok=False).err
    itemcf("run", "--config", config, "--name", "a")
    itemcf("run", "--config", config, "--name", "b", "-n", 3)
    assert [max(row[3] for row in table(config.parent / name)) for name in "ab"] == [2, 3]
    assert manifest(config.parent / "b")["facts"]["settings"]["scoring"] == "mean"
    config.write_text("[settings]\nnum_recomendations = 2\n")
    assert "did you mean 'num_recommendations'" in itemcf("run", "--config", config, ok=False).err


MEASURE = """
from itemcf_tasks.measures import Counting

class Dice(Counting):
    @staticmethod
    def similarity(dot, a, b, constants):
        return {} * dot / (a + b)
"""


def test_a_users_own_measure(tmp_path, engine, monkeypatch):
    (tmp_path / "own_measures.py").write_text(MEASURE.format(2))
    monkeypatch.syspath_prepend(tmp_path)
    store = run(tmp_path, [(1, 1), (1, 2), (2, 1), (3, 1)], *MAHOUT_SUM, "-s", "own_measures.Dice", *engine)
    assert scores(store, "similarities") == {(1, 2): 0.5, (2, 1): 0.5}


def test_editing_a_measure_reruns_it(ratings, tmp_path):
    found = []
    for factor in (2, 20):
        (tmp_path / "edited.py").write_text(MEASURE.format(factor))
        command = [sys.executable, "-m", "itemcf_tasks", "run", ratings, "-o", "store", "-s", "edited.Dice"]
        subprocess.run(command, check=True, capture_output=True)
        found.append(table(tmp_path / "store", "similarities")[0][2])
    assert found[1] == pytest.approx(10 * found[0])
