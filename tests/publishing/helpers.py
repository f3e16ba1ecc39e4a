import json

from itemcf_tasks.pipeline.plan import Request, make_plan
from itemcf_tasks.settings import make_settings
from tests.support import random_events, runs

EVENTS = random_events()


def served_entry(store):
    [entry] = [entry for entry in runs(store) if entry["latest"]]
    assert json.loads((store / "latest.json").read_text())["run"] == entry["run"]
    assert (store / "latest").resolve() == store / entry["folder"]
    return entry


def latest(store):
    """The served run's date."""
    return served_entry(store)["day"]


def snapshot(folder):
    return {path: path.lstat().st_mtime_ns for path in folder.rglob("*") if not path.is_dir()}


def plan_of(tmp_path, engine, as_of=None, **settings):
    request = Request(
        input=[f"{tmp_path}/ratings.csv"], store=f"{tmp_path}/store", settings=make_settings(settings), as_of=as_of
    )
    plan = make_plan(request, engine)
    plan.save()
    return plan


def flip_bit(path, position=None, bit=0):
    content = bytearray(path.read_bytes())
    content[len(content) // 2 if position is None else position] ^= 1 << bit
    path.write_bytes(content)
