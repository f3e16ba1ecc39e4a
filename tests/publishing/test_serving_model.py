"""Random histories of a real store, against the model that docs/production.md states."""

import json
import shutil
import tempfile
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from pathlib import Path

import pytest
import time_machine
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from itemcf_tasks.engines import open_engine
from itemcf_tasks.lookup import Store
from itemcf_tasks.pipeline import cleanup, publishing
from itemcf_tasks.pipeline.plan import Request, make_plan
from itemcf_tasks.pipeline.runner import run_jobs
from itemcf_tasks.settings import make_settings
from itemcf_tasks.store import ledger
from tests.support import itemcf, random_events, write

LIST_LENGTHS = st.sampled_from([2, 3])  # A run with another length stands for one with corrected settings.


@dataclass(frozen=True, order=True)
class Run:
    cutoff: datetime
    started: datetime
    id: str


@dataclass(frozen=True)
class Rollback:
    made: datetime
    day: date
    target: Run


def should_serve(runs, rollback):
    """The model. `runs` are the published ones that have been neither withdrawn nor rolled back from."""
    if rollback:
        new = [run for run in runs if run.started > rollback.made and run.cutoff.date() >= rollback.day]
        runs = new or [run for run in runs if run <= rollback.target]
    return max(runs, default=None)


class History(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.folder = Path(tempfile.mkdtemp())
        self.store = str(self.folder / "store")
        self.engine = open_engine("embedded", threads=1)
        self.travel = time_machine.travel(datetime(2026, 1, 11, 1, tzinfo=UTC), tick=False)
        self.clock = self.travel.start()
        self.events = random_events(users=20, items=15, count=300)
        self.ratings = write(self.folder / "ratings.csv", self.events)
        self.runs = []
        self.rollback = None
        self.under_way = []

    def teardown(self):
        self.travel.stop()
        self.engine.close()
        shutil.rmtree(self.folder)

    @property
    def served(self):
        return should_serve(self.runs, self.rollback)

    def without(self, run):
        return [other for other in self.runs if other.id != run.id]

    def tick(self):
        self.clock.shift(timedelta(seconds=1))
        return datetime.now(UTC)

    def start(self, days_ago, length, **request):
        today = self.tick().date()
        plan = make_plan(
            Request(
                input=[str(self.ratings)],
                store=self.store,
                settings=make_settings({"profile": "mahout", "scoring": "sum", "num_recommendations": length}),
                as_of=None if days_ago is None else today - timedelta(days=days_ago),
                **request,
            ),
            self.engine,
        )
        plan.save()
        return plan

    def finish(self, plan):
        self.tick()
        *_, done = run_jobs(plan, self.engine)
        publishing.serve(plan, done.output)
        if not plan.trial:
            cutoff = datetime.combine(plan.as_of, time(), UTC) if plan.as_of else plan.started
            self.runs.append(Run(cutoff, plan.started, plan.run_id))
        is_served = self.served is not None and self.served.id == plan.run_id
        assert (publishing.why_not_served(self.store, plan.run_id) is None) == is_served

    @initialize()
    def first_runs(self):
        self.finish(self.start(days_ago=1, length=2))
        self.finish(self.start(days_ago=0, length=2))
        self.reader = Store(self.store)

    @precondition(lambda self: not self.under_way)
    @rule()
    def next_night(self):
        self.clock.shift(timedelta(days=1))
        self.finish(self.start(days_ago=0, length=2, nightly=True))

    @rule(days_ago=st.integers(0, 2), length=LIST_LENGTHS)
    def backfill(self, days_ago, length):
        self.finish(self.start(days_ago, length))

    @rule(length=LIST_LENGTHS)
    def run_without_a_date(self, length):
        self.finish(self.start(days_ago=None, length=length))

    @precondition(lambda self: not self.under_way)
    @rule(days_ago=st.sampled_from([None, 0]))
    def remove_the_newest_event_and_run_again(self, days_ago):
        self.events.remove(max(self.events, key=lambda event: event[3]))
        write(self.ratings, self.events)
        self.finish(self.start(days_ago, length=2, force=True))

    @rule(days_ago=st.sampled_from([None, 0]), length=LIST_LENGTHS)
    def trial(self, days_ago, length):
        self.finish(self.start(days_ago, length, trial=True))

    @precondition(lambda self: not self.under_way)
    @rule(days_ago=st.sampled_from([None, 0, 1]))
    def start_a_slow_run(self, days_ago):
        self.under_way.append(self.start(days_ago, length=4))

    @precondition(lambda self: self.under_way)
    @rule()
    def finish_the_slow_run(self):
        self.finish(self.under_way.pop())

    @precondition(lambda self: self.served)
    @rule()
    def roll_back(self):
        now = self.tick()
        current = self.served
        previous = should_serve(self.without(current), self.rollback)
        itemcf("rollback", self.store, ok=previous is not None)
        if previous:
            self.runs = self.without(current)
            self.rollback = Rollback(now, max(current.cutoff.date(), previous.cutoff.date()), previous)

    @precondition(lambda self: self.served and self.without(self.served))
    @rule(data=st.data())
    def roll_to_a_chosen_run(self, data):
        now = self.tick()
        current = self.served
        chosen = data.draw(st.sampled_from(self.without(current)))
        target = max(run for run in self.runs if run.id == chosen.id)
        itemcf("rollback", self.store, "--run", target.id)
        self.runs = self.without(current)
        self.rollback = Rollback(now, max(current.cutoff.date(), target.cutoff.date()), target)

    @precondition(lambda self: self.runs)
    @rule(data=st.data())
    def withdraw(self, data):
        self.tick()
        run = data.draw(st.sampled_from(self.runs))
        itemcf("withdraw", self.store, run.id)
        self.runs = self.without(run)

    @precondition(lambda self: self.served and not self.under_way)
    @rule()
    def expire_every_run(self):
        self.clock.shift(timedelta(hours=1))
        plan = self.start(days_ago=None, length=2)
        cleanup.clean(plan.model_copy(update={"settings": make_settings({"retention": 0.01})}))
        needed = {self.served, should_serve(self.without(self.served), self.rollback)} - {None}
        remaining = {entry.run for entry in ledger.published(ledger.read(self.store))}
        assert {run.id for run in needed} <= remaining
        assert len(remaining) <= 4
        self.runs = [run for run in self.runs if run.id in remaining]

    @invariant()
    def every_reader_gets_the_models_run(self):
        pointer = Path(self.store, "latest.json")
        if self.served is None:
            assert ledger.served(ledger.read(self.store)) is None
            assert not pointer.exists()
            return
        assert self.reader.run().published.run == self.served.id
        assert self.reader.recommend(1)
        assert json.loads(pointer.read_text())["run"] == self.served.id
        assert Path(self.store, "latest").resolve().parent.name == self.served.id


@pytest.mark.parametrize("histories", [3, pytest.param(40, marks=pytest.mark.slow)])
def test_the_store_serves_what_the_model_says(histories):
    run_state_machine_as_test(History, settings=settings(max_examples=histories, stateful_step_count=25))
