import json
import os
import shutil
from contextlib import ExitStack
from pathlib import Path

import httpx
import pytest
from playwright.sync_api import expect, sync_playwright

from itemcf_tasks.orchestration.processes import free_port
from itemcf_tasks.orchestration.sample import write_sample
from itemcf_tasks.orchestration.stack import Stack
from tests.explorer import stores
from tests.stores.archives import ARCHIVES, unpack

CONFIG = """
engine = "embedded"
retries = 0
[recommenders.films]
input = "data/ratings.csv"
catalog = "data/titles.csv"
store = "films"
[recommenders.shop]
store = "shop"
[recommenders.big]
store = "big"
[recommenders.empty]
store = "empty"
[recommenders.tried]
store = "tried"
timezone = "Pacific/Auckland"
[recommenders.typed]
store = "typed"
[recommenders.earlier]
store = "format-1/store"
"""
PASSWORDS = {name: os.urandom(12).hex() for name in ("admin", "shopkeeper", "outsider")}
JWT_SECRET = os.urandom(64).hex()
PATIENCE = 90_000  # in milliseconds. On a busy machine, Airflow's own page is slow to load.


@pytest.fixture(scope="package")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("explorer")
    write_sample(folder / "data")
    stores.make_shop(folder)
    stores.make_big(folder)
    stores.make_tried(folder)
    stores.make_typed(folder)
    unpack(ARCHIVES[0], folder / "format-1")
    (folder / "itemcf.toml").write_text(CONFIG)
    return folder


@pytest.fixture(scope="package")
def airflow(folder):
    """The address of a real Airflow, which has a path prefix."""
    port, home = free_port(), folder / "home"
    url = f"http://127.0.0.1:{port}/team/airflow"
    home.mkdir()
    (home / "passwords.json").write_text(json.dumps(PASSWORDS))
    env = {
        "AIRFLOW__API__BASE_URL": url,
        "AIRFLOW__CORE__EXECUTION_API_SERVER_URL": f"{url}/execution/",
        "AIRFLOW__CORE__AUTH_MANAGER": "tests.explorer.auth_manager.PerDagAuthManager",
        "AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_USERS": "admin:admin,shopkeeper:viewer,outsider:viewer",
        "AIRFLOW__API_AUTH__JWT_SECRET": JWT_SECRET,
        "PYTHONPATH": str(Path(__file__).parents[2]),
    }
    with Stack(home, folder / "itemcf.toml", port, env) as stack:
        stack.start_airflow()
        stack.wait_until(lambda: len(stack.query("SELECT dag_id FROM dag")) == 7, "the DAGs to be parsed")
        yield url


@pytest.fixture(scope="package")
def client(airflow):
    """Makes a client of the explorer for a user, or for nobody."""
    with ExitStack() as clients:

        def make(user=None):
            made = clients.enter_context(httpx.Client(base_url=f"{airflow}/itemcf", timeout=60, trust_env=False))
            if user:
                answer = made.post(f"{airflow}/auth/token", json={"username": user, "password": PASSWORDS[user]})
                made.headers["Authorization"] = f"Bearer {answer.json()['access_token']}"
            return made

        yield make


@pytest.fixture(scope="package")
def admin(client):
    return client("admin")


@pytest.fixture(scope="package")
def chromium():
    program = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    assert program, "these tests need Chromium on PATH"
    expect.set_options(timeout=PATIENCE)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


def sign_in(page, user):
    """Fills in Airflow's form, in a tab or in a frame that shows it."""
    page.locator("[name=username]").fill(user)
    page.locator("[name=password]").fill(PASSWORDS[user])
    page.locator("button[type=submit]").click()


@pytest.fixture(scope="package")
def browser(chromium, airflow):
    """Signed in as the administrator, on a system whose theme is light."""
    context = chromium.new_context(viewport={"width": 1440, "height": 900}, color_scheme="light", locale="en-US")
    context.set_default_timeout(PATIENCE)
    page = context.new_page()
    page.goto(f"{airflow}/")
    sign_in(page, "admin")
    page.get_by_role("link", name="Dags", exact=True).wait_for()
    page.close()
    return context


@pytest.fixture
def visitor(chromium):
    """A tab of a browser that has not signed in."""
    with chromium.new_context(color_scheme="light", locale="en-US") as context:
        context.set_default_timeout(PATIENCE)
        yield context.new_page()


@pytest.fixture
def page(browser, airflow):
    """A tab, in which the explorer may load nothing from elsewhere and may not break its own policy."""
    page, faults = browser.new_page(), []

    def check(request):
        if "/itemcf/dags/" in request.frame.url and not request.url.startswith(airflow):
            faults.append(request.url)

    page.on("request", check)
    page.on("console", lambda message: "Content Security Policy" in message.text and faults.append(message.text))
    yield page
    page.close()
    assert faults == []
