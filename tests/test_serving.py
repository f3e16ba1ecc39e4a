"""`itemcf serve`."""

import os
import re
import subprocess
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import httpx
import pytest
from fastapi.testclient import TestClient
from prometheus_client.parser import text_string_to_metric_families

from itemcf_tasks import ItemcfError, Store, fit
from itemcf_tasks.cli.serve import token_for
from itemcf_tasks.server.app import create_app
from tests.support import ITEMCF, itemcf, random_events, run, write

EVENTS = random_events()
TOKEN = "a-token-for-these-tests"


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    folder = tmp_path_factory.mktemp("served")
    rows = [(item, f"Film {item}", ["Comedy", "Drama"][item % 2]) for item in range(40)]
    return Store(run(folder, EVENTS, "--catalog", write(folder / "catalog.csv", rows, "item,title,genres")))


def client_of(path, token=None):
    return TestClient(create_app(str(path), token), base_url="http://localhost")


@pytest.fixture(scope="module")
def client(store):
    with client_of(store.path) as started:
        yield started


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def as_json(answers):
    rows = answers.to_arrow().to_pylist()
    return [row | {key: str(row[key]) for key in ("item", "because") if row.get(key) is not None} for row in rows]


def test_the_routes_answer_as_python_does(client, store):
    run_id = store.run().published.run
    stored = {"run": run_id, "user": "1", "known": True, "recommendations": as_json(store.recommend(1))}
    assert client.get("/api/user?id=1").json() == stored

    narrowed = {"exclude": [4], "only": {"genres": "Comedy"}}
    query = "count=12&exclude=4&only=genres=Comedy"
    found = client.get(f"/api/user?id=new&recent=17&recent=x&recent=3&{query}").json()
    assert (found["known"], found["unknown"]) == (False, ["x"])
    assert found["recommendations"] == as_json(store.recommend("new", 12, recent=[17, 3], **narrowed)) != []
    found = client.get(f"/api/basket?item=17&item=3&{query}").json()
    assert found["recommendations"] == as_json(store.for_basket([17, 3], 12, **narrowed)) != []
    found = client.get(f"/api/item?id=3&{query}").json()
    assert (found["title"], found["neighbours"]) == ("Film 3", as_json(store.similar(3, 12, **narrowed)))


@pytest.mark.parametrize(
    ("path", "status", "words"),
    [
        ("/api/item?id=nothing", 404, "no such item"),
        ("/api/user", 422, "id"),
        ("/api/user?id=1&count=1001", 422, "1000"),
        ("/api/user?id=1" + "&recent=1" * 1001, 422, "1000"),
        ("/api/basket?item=1" + "&exclude=1" * 1001, 422, "1000"),
        ("/api/user?id=1&only=genres", 422, "only"),
        ("/api/user?id=1&only=genres=Western", 422, "Comedy"),
        ("/api/user?id=1&only=genres=Comedy&only=genres=Drama", 422, "twice"),
        ("/api/user?id=" + "1" * 60_000, 414, "60,000"),
    ],
    ids=lambda value: str(value)[:40],
)
def test_a_bad_request_is_told_why(client, path, status, words):
    answer = client.get(path)
    assert answer.status_code == status
    assert words in answer.text


@pytest.mark.parametrize("user", ["", "%00", "%ED%A0%80", "9" * 5000, "-0", "<b>"])
def test_any_id_is_just_an_unknown_user(client, user):
    assert client.get(f"/api/user?id={user}&recent={user}").json()["known"] is False


def test_openapi_describes_the_answers(client):
    schema = client.get("/openapi.json").json()
    assert set(schema["paths"]) == {"/api/user", "/api/item", "/api/basket", "/health", "/ready", "/metrics"}
    parameters = {each["name"]: each["required"] for each in schema["paths"]["/api/user"]["get"]["parameters"]}
    assert parameters == {"id": True, "count": False, "recent": False, "exclude": False, "only": False}
    row = client.get("/api/user?id=1").json()["recommendations"][0]
    assert row.keys() == schema["components"]["schemas"]["Recommendation"]["properties"].keys()


def test_metrics_count_requests_by_route_and_status(store):
    with client_of(store.path) as client:
        for path in ("/api/user?id=1", "/api/user?id=2", "/api/item?id=x", "/one", "/two"):
            client.get(path)
        samples = [s for family in text_string_to_metric_families(client.get("/metrics").text) for s in family.samples]
    counts = {tuple(s.labels.values()): s.value for s in samples if s.name == "itemcf_request_duration_seconds_count"}
    assert counts == {("/api/user", "200"): 2, ("/api/item", "404"): 1, ("other", "404"): 2}
    assert [s.labels for s in samples if s.name == "itemcf_run_info"] == [{"run": store.run().published.run}]


def test_a_token_guards_all_but_the_probes(store):
    with client_of(store.path, TOKEN) as client:
        for path in ("/api/user?id=1", "/api/item?id=1", "/api/basket?item=1", "/metrics", "/openapi.json"):
            for wrong in (b"", b"Bearer ", b"Bearer \xe9", f"Bearer {TOKEN}x", f"Basic {TOKEN}"):
                assert client.get(path, headers={"Authorization": wrong}).status_code == 401
            answer = client.get(path, headers={"Authorization": f"Bearer {TOKEN}", "Host": "shop.example"})
            assert answer.status_code == 200
        assert answer.json()["security"] == [{"token": []}]
        assert [client.get(path).status_code for path in ("/health", "/ready")] == [200, 200]


def test_without_a_token_it_answers_only_as_localhost(client):
    hosts = {"127.0.0.1:8000": 200, "[::1]:8000": 200, "shop.example": 403, "localhost.example": 403, "[": 403}
    assert {host: client.get("/api/user?id=1", headers={"Host": host}).status_code for host in hosts} == hosts


def test_any_address_but_loopback_needs_a_token(monkeypatch):
    monkeypatch.delenv("ITEMCF_TOKEN", raising=False)
    assert [token_for(host) for host in ("127.0.0.1", "::1", "localhost")] == [None] * 3
    for host in ("0.0.0.0", "::", "", "shop.example"):
        with pytest.raises(ItemcfError, match="set ITEMCF_TOKEN"):
            token_for(host)
    monkeypatch.setenv("ITEMCF_TOKEN", "short")
    with pytest.raises(ItemcfError, match="too short"):
        token_for("127.0.0.1")
    monkeypatch.setenv("ITEMCF_TOKEN", TOKEN)
    assert token_for("0.0.0.0") == TOKEN


def test_it_waits_for_a_first_run_and_passes_over_a_damaged_one(tmp_path):
    with client_of(tmp_path / "store") as client:
        assert [client.get(path).status_code for path in ("/health", "/ready", "/api/user?id=1")] == [200, 503, 503]
        folder = run(tmp_path, EVENTS, "-n", 2)
        wait_until(lambda: client.get("/ready").status_code == 200)
        damaged = Store(folder).run().output.folder
        run(tmp_path, EVENTS, "-n", 3)
        wait_until(lambda: len(client.get("/api/user?id=1").json()["recommendations"]) == 3)

        away = folder.rename(tmp_path / "away")
        itemcf("rollback", away)
        os.remove(f"{damaged.replace(str(folder), str(away))}/manifest.json")
        wait_until(lambda: not client.get("/ready").json()["store_readable"])
        away.rename(folder)
        time.sleep(1)
        assert len(client.get("/api/user?id=1").json()["recommendations"]) == 3
        assert not client.get("/ready").json()["store_readable"]


@contextmanager
def serving(store, *flags):
    environment = os.environ | {"ITEMCF_TOKEN": ""}
    command = [*ITEMCF, "serve", store, "--port", "0", *flags]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=environment) as server:
        try:
            url = re.fullmatch(r"Listening on (http://127\.0\.0\.1:\d+)\n", server.stderr.readline())[1]
            with httpx.Client(base_url=url, timeout=120, trust_env=False) as client:
                yield client
        finally:
            server.terminate()


@pytest.mark.slow
def test_no_answer_fails_or_is_mixed_while_the_store_changes(tmp_path):
    expected = {}

    def publish(events):
        served = Store(run(tmp_path, events)).run()
        for user in range(60):
            expected[served.published.run, user, ""] = as_json(served.recommend(user))
            expected[served.published.run, user, "&recent=3"] = as_json(served.recommend(user, recent=[3]))
        return served.published.run

    answers = []
    stopped = threading.Event()

    def ask(more):
        while not stopped.is_set():
            user = len(answers) % 60
            answers.append((user, more, client.get(f"/api/user?id={user}{more}").raise_for_status().json()))

    def wait_for_answers_from(run_id):
        start = len(answers)
        wait_until(lambda: Counter(answer["run"] for *_, answer in answers[start:])[run_id] > 120)

    first = publish(EVENTS)
    with serving(tmp_path / "store") as client, ThreadPoolExecutor(2) as threads:
        askers = [threads.submit(ask, more) for more in ("", "&recent=3")]
        try:
            wait_for_answers_from(first)
            second = publish(EVENTS + random_events(seed=1, days=11))
            wait_for_answers_from(second)
            away = (tmp_path / "store").rename(tmp_path / "away")
            wait_until(lambda: not client.get("/ready").json()["store_readable"])
            wait_for_answers_from(second)
            away.rename(tmp_path / "store")
            itemcf("rollback", tmp_path / "store")
            wait_for_answers_from(first)
        finally:
            stopped.set()
            for asker in askers:
                asker.result()
    for user, more, answer in answers:
        assert answer["recommendations"] == expected[answer["run"], user, more]


@pytest.mark.slow
def test_workers_share_a_port_and_their_count_of_requests(store):
    def count_of(metrics):
        return re.search(r'seconds_count{route="/api/user",status="200"} (\d+)', metrics)[1]

    with serving(store.path, "--workers", "2") as client:
        client.headers["Connection"] = "close"  # so that either worker may take each request
        for user in range(40):
            assert client.get(f"/api/user?id={user}").json()["recommendations"] == as_json(store.recommend(user))
        wait_until(lambda: count_of(client.get("/metrics").text) == "40")
        assert {count_of(client.get("/metrics").text) for _ in range(10)} == {"40"}


@pytest.mark.slow
def test_it_goes_on_when_an_object_store_has_lost_everything(tmp_path, bucket):
    store = fit(write(tmp_path / "ratings.csv", EVENTS), "s3://bucket/store")
    expected = [as_json(store.recommend(user, recent=[3] * (user % 2))) for user in range(60)]
    with client_of(store.path) as client:
        bucket.delete_dir("bucket/store")
        wait_until(lambda: not client.get("/ready").json()["store_readable"])
        paths = [f"/api/user?id={user}" + "&recent=3" * (user % 2) for user in range(60)]
        assert [client.get(path).json()["recommendations"] for path in paths] == expected
