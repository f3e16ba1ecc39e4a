import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from itemcf_tasks.orchestration.stack import shipped

LIST_ROUTES = """
import json
from fastapi.routing import iter_route_contexts
from itemcf_tasks.explorer.app import create_app
routes = iter_route_contexts(create_app().routes)
print(json.dumps([(route.path, sorted(route.methods or ["GET"])) for route in routes]))
"""


def python(code, home):
    """In a process of its own, because importing Airflow sets up a home and takes over logging."""
    env = os.environ | {"AIRFLOW_HOME": str(home), "PYTHONPATH": f"{shipped('plugins')}:{Path(__file__).parents[2]}"}
    done = subprocess.run([sys.executable, "-c", code], env=env, text=True, stdout=subprocess.PIPE, check=True)
    return json.loads(done.stdout.splitlines()[-1])


@pytest.fixture(scope="module")
def routes(tmp_path_factory):
    """A request for each route of the app, good enough for a user with permission."""
    listed = python(LIST_ROUTES, tmp_path_factory.mktemp("home"))
    assert len(listed) >= 11
    return [
        (method, path.format(dag_id="shop", name="explorer.css") + "?id=i1&item=i1")
        for path, methods in listed
        for method in methods
    ]


@pytest.mark.slow
@pytest.mark.parametrize(("user", "status"), [(None, 401), ("outsider", 403), ("shopkeeper", 200)])
def test_every_route_needs_login_and_permission(client, routes, user, status):
    own = client(user)
    found = {path: own.request(method, path, follow_redirects=bool(user)).status_code for method, path in routes}
    assert found == dict.fromkeys(found, status)


@pytest.mark.slow
def test_permission_on_one_dag_opens_no_other(client, routes):
    shopkeeper = client("shopkeeper")
    others = [path.replace("/shop/", "/big/") + "&dag_id=shop" for _, path in routes if "/shop/" in path]
    assert {shopkeeper.get(path).status_code for path in others} == {403}
    assert shopkeeper.get("/").headers["location"] == "dags/shop/run"
    assert "films" not in shopkeeper.get("/dags/shop/run").text


@pytest.mark.slow
def test_only_configured_stores_and_assets_are_reached(admin, folder):
    elsewhere = next((folder / "big/runs").iterdir()).name
    for path in ("/docs", "/openapi.json", "/dags/data/run", "/dags/~/run", f"/dags/shop/run?run={elsewhere}"):
        assert admin.get(path).status_code == 404, path
    assert admin.get("/dags/shop/assets/app.py").status_code == 422
    assert "default-src 'none'" in admin.get("/dags/shop/run").headers["content-security-policy"]


@pytest.mark.slow
def test_the_plugin_imports_nothing_heavy(tmp_path):
    loaded = python("import json, sys, itemcf_explorer; print(json.dumps(list(sys.modules)))", tmp_path)
    assert {"numba", "pyarrow", "pyspark", "itemcf_tasks.explorer.app"}.isdisjoint(loaded)
