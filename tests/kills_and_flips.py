"""`make test-damage`: kills runs at random points, and flips random bits in a store.

Each trial is a fork of this process, which has already imported and compiled everything.
The arguments KILLS FLIPS FIRST_SEED repeat a part of the trials.
"""

import itertools
import json
import os
import random
import shutil
import signal
import sys
import tempfile
import time
import traceback
from collections import Counter
from pathlib import Path

from tqdm import tqdm

from itemcf_tasks.errors import DamagedFileError
from itemcf_tasks.lookup import Store
from itemcf_tasks.store import files
from tests.publishing.helpers import flip_bit
from tests.support import itemcf, random_events, table, write

FLAGS = ["--threads", 2, "--memory", "128KB"]  # So little memory gives each job several tasks.
NEW_RUN = ["--as-of", "2026-01-10"]
EXPIRING = ["--retention", 1e-9]  # With this, a run can also be killed while it removes an old one.
OTHER_SETTINGS = [["-n", 3], ["-m", 5], ["--boolean-data"]]  # Each reuses other intermediate outputs.


def answers(store):
    run = Store(store).run()
    lists = [run.recommend(user) for user in (0, 13, 26)]
    return lists, run.similar(3), run.for_basket([1, 2]), run.history(0), run.explain(0, lists[0][0].item)


def in_fork(function, *arguments):
    """What the function returns, or else "killed by ..." or "FAILED: ...". The answer must be short."""
    reading, writing = os.pipe()
    pid = os.fork()
    if pid == 0:
        try:
            outcome = function(*arguments)
        except BaseException:
            outcome = f"FAILED: {traceback.format_exc()[-3000:]}"
        os.write(writing, json.dumps(outcome).encode())
        os._exit(0)
    os.close(writing)
    with open(reading) as pipe:
        text = pipe.read()
    _, status = os.waitpid(pid, 0)
    if os.WIFSIGNALED(status):
        return f"killed by {signal.Signals(os.WTERMSIG(status)).name}"
    return json.loads(text)


def count_file_operations(fatal=None):
    """From now on, count each use of a file system, and die at the one with this number."""
    numbers = itertools.count()
    locate = files.locate

    def counted(uri):
        if next(numbers) == fatal:
            os.kill(os.getpid(), signal.SIGKILL)
        return locate(uri)

    files.locate = counted
    return numbers


class Trials:
    def __init__(self, folder):
        self.folder = folder
        self.ratings = write(folder / "ratings.csv", random_events(users=40, items=30, count=600))
        self.before = folder / "before"
        for day in (8, 9):
            self.run(self.before, "--as-of", f"2026-01-0{day}")
        shutil.rmtree(self.before / "work")
        self.after = self.copy(self.before, "after")
        self.run(self.after, *NEW_RUN)
        self.answers = {"old": answers(self.before), "new": answers(self.after)}
        self.tables = {"old": table(self.before), "new": table(self.after)}
        self.export = itemcf("export", self.after).out
        self.other_tables = []
        for number, flags in enumerate(OTHER_SETTINGS):
            store = self.copy(self.after, f"other-{number}")
            self.run(store, *NEW_RUN, *flags)
            itemcf("verify", store)
            self.other_tables.append(table(store))
        self.seconds, self.operations = in_fork(self.measure, self.copy(self.before, "measured"))

    def copy(self, store, name):
        return shutil.copytree(store, self.folder / name, symlinks=True)

    def run(self, store, *flags):
        return itemcf("run", self.ratings, "-o", store, *FLAGS, *flags)

    def measure(self, store):
        operations = count_file_operations()
        self.run(store, *NEW_RUN, *EXPIRING)
        return time.process_time(), next(operations)

    def run_until_killed(self, store, draw):
        kind = draw.choice(["any moment", "any file operation", "while publishing"])
        if kind == "any moment":
            # SIGPROF ends the process as abruptly as SIGKILL, after an amount of processor time.
            signal.setitimer(signal.ITIMER_PROF, draw.uniform(0.001, self.seconds))
        else:
            first = 0 if kind == "any file operation" else self.operations * 3 // 4
            count_file_operations(fatal=draw.randrange(first, self.operations))
        self.run(store, *NEW_RUN, *EXPIRING)
        return "finished"

    def check_after_kill(self, store):
        found = answers(store)
        [served] = [name for name, expected in self.answers.items() if found == expected]
        assert table(store) in self.tables.values()
        pointed_to = json.loads((store / "latest.json").read_text())["folder"]
        assert table(store / pointed_to) in self.tables.values()
        self.run(store, *NEW_RUN, *EXPIRING)
        assert answers(store) == self.answers["new"]
        assert table(store) == self.tables["new"]
        itemcf("verify", store)
        return f"the {served} run was served, and a rerun recovered"

    def kill(self, seed):
        draw = random.Random(seed)
        ending = "finished"
        while ending == "finished":  # The run was quicker than its timer, which is no trial.
            shutil.rmtree(self.folder / "trial", ignore_errors=True)
            store = self.copy(self.before, "trial")
            ending = in_fork(self.run_until_killed, store, random.Random(draw.random()))
        if ending not in ("killed by SIGKILL", "killed by SIGPROF"):
            return f"FAILED: {ending}"
        return in_fork(self.check_after_kill, store)

    def flip(self, seed):
        shutil.rmtree(self.folder / "trial", ignore_errors=True)
        return in_fork(self.flip_and_check, self.copy(self.after, "trial"), random.Random(seed))

    def flip_and_check(self, store, draw):
        places = {
            "published file": [*(store / "latest").resolve().rglob("*.*")],
            "intermediate file": [*store.glob("work/*/*/*/*")],
            "record": [*store.glob("*.json"), *store.glob("ledger/**/*.json"), *store.glob("plans/*")],
        }
        [place] = draw.choices(list(places), weights=[2, 2, 1])
        path = draw.choice(sorted(places[place]))
        original = path.read_bytes()
        flip_bit(path, position=draw.randrange(len(original)), bit=draw.randrange(8))

        outcome = "the answers were right"
        try:
            assert answers(store) == self.answers["new"]
        except DamagedFileError as error:
            assert (place, error.uri) == ("published file", str(path))
            outcome = "a look-up named the file"
        exported = itemcf("export", store, ok=None)
        assert exported.out == self.export if exported.code == 0 else str(path) in exported.err
        verified = itemcf("verify", store, ok=None)
        if verified.code == 0:  # The flip only changed how the JSON spells the same values.
            assert json.loads(path.read_bytes()) == json.loads(original)
            outcome = "it meant the same"
        else:
            assert str(path) in verified.out

        self.run(store, *NEW_RUN)
        assert answers(store) == self.answers["new"]
        assert itemcf("export", store).out == self.export
        other = draw.randrange(len(OTHER_SETTINGS))
        if "computed again" in self.run(store, *NEW_RUN, *OTHER_SETTINGS[other]).err:
            outcome = "a job computed it again"
        assert table(store) == self.other_tables[other]
        return f"{place}: {outcome}, and a rerun recovered"


def main(kills=1000, flips=200, first_seed=0):
    failures = 0
    with tempfile.TemporaryDirectory() as folder:
        trials = Trials(Path(folder))
        tqdm.monitor_interval = 0  # A process that forks should have no threads.
        for name, trial, count in (("flipped bits", trials.flip, flips), ("kills", trials.kill, kills)):
            outcomes = Counter()
            for seed in tqdm(range(first_seed, first_seed + count), name, mininterval=10):
                outcome = trial(seed)
                if not outcome.endswith("a rerun recovered"):
                    print(f"{name}, seed {seed}: {outcome}", flush=True)
                    outcome = "FAILED"
                outcomes[outcome] += 1
            print(f"{count:,} {name}, {outcomes['FAILED']:,} failed")
            for outcome, times in sorted(outcomes.items()):
                print(f"{times:>7,}  {outcome}", flush=True)
            failures += outcomes["FAILED"]
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
