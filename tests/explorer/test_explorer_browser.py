import time
from urllib.parse import quote, urlencode

import pytest
from playwright.sync_api import expect

from itemcf_tasks.lookup import Store
from itemcf_tasks.store import ledger
from tests.explorer.stores import HTML, ODD_ITEM, ODD_USER, tried

pytestmark = pytest.mark.slow


def wait_for_run(admin, airflow):
    for _ in range(1200):
        (run,) = admin.get(f"{airflow}/api/v2/dags/films/dagRuns").json()["dag_runs"]
        if run["state"] in ("success", "failed"):
            break
        time.sleep(0.5)
    assert run["state"] == "success"
    return run["dag_run_id"]


def test_from_the_trigger_form_to_a_reason(page, airflow, admin, folder):
    page.goto(f"{airflow}/dags/films")
    page.get_by_test_id("trigger-dag-button").click()
    expect(page.get_by_role("dialog")).to_contain_text("(as configured)")
    page.get_by_test_id("trigger-dag-submit").click()
    page.wait_for_url("**/runs/*")
    run_id = wait_for_run(admin, airflow)
    (entry,) = ledger.read(str(folder / "films"))
    assert (entry.status, entry.label) == ("published", run_id)  # the untouched form makes no trial

    page.locator("a[href$='/plugin/itemcf']").click()
    explorer = page.frame_locator("iframe")
    expect(explorer.locator("h1")).to_contain_text(entry.run)
    expect(explorer.locator("main")).to_contain_text("pairwiseSimilarity")

    explorer.get_by_role("link", name="Users").click()
    explorer.get_by_label("User id").fill("42")
    explorer.get_by_role("button", name="Find user").click()
    run = Store(folder / "films").run()
    expect(explorer.locator("#recommendations b")).to_have_text([found.title for found in run.recommend(42)])
    expect(explorer.locator("#history a")).to_have_text([seen.title for seen in run.history(42)[:25]])

    reason = run.item(run.recommend(42)[0].because)
    explorer.locator("summary a").first.click()
    expect(explorer.locator("h1")).to_contain_text(reason.title)
    expect(explorer.locator("td a")).to_have_text([found.title for found in run.similar(reason.item, 25)])

    page.goto(f"{airflow}/dags/films/runs/{quote(run_id)}/tasks/publish/details")
    page.locator("a[href$='/plugin/itemcf'][target]").click()
    expect(explorer.locator("h1")).to_contain_text(entry.run)


def test_the_menu_opens_it_in_airflows_theme(page, airflow):
    page.goto(f"{airflow}/")
    page.get_by_role("link", name="Explorer").click()
    explorer = page.frame_locator("iframe")
    explorer.get_by_role("link", name="shop").click()
    expect(explorer.locator("h1")).to_contain_text("Run of 2026-01-09")
    expect(explorer.locator("h1")).to_have_css("color", "rgb(24, 24, 27)")
    page.get_by_role("button", name="User", exact=True).click()
    page.get_by_role("menuitem", name="Appearance").click()
    page.get_by_role("menuitemradio", name="Dark").click()
    expect(explorer.locator("h1")).to_have_css("color", "rgb(244, 244, 245)")


def test_html_titles_and_odd_ids_stay_text(page, airflow, folder):
    def check(text):
        expect(page.locator("main")).to_contain_text(text)
        assert page.locator("main img, main script, main i").count() == 0

    shop = f"{airflow}/itemcf/dags/shop"
    page.goto(f"{shop}/user")
    page.get_by_label("User id").fill(ODD_USER)
    page.keyboard.press("Enter")
    check(f"User {ODD_USER}")
    expect(page.locator("#history")).to_contain_text(HTML)

    page.get_by_role("link", name="Items").click()
    page.get_by_label("Title or item id").fill(ODD_ITEM)
    page.keyboard.press("Enter")
    check("Matches")
    page.get_by_role("link", name=HTML, exact=True).click()
    check(f"{HTML} item {ODD_ITEM}")

    held = ledger.read(str(folder / "shop"))[-1]
    for path, name in (("user", "id"), ("item", "id"), ("search", "q"), ("dag-run", "id")):
        page.goto(f"{shop}/{path}?{urlencode({name: '>' + HTML})}")
        check(HTML)
    page.goto(f"{shop}/run?run={held.run}")
    check("<script>")


def test_a_trial_is_compared_with_the_served_run(page, airflow, folder):
    store = Store(folder / "tried")
    trial = store.run(run_id=tried(folder, 9).run)
    page.goto(f"{airflow}/itemcf/dags/tried/user?id=u1&run={trial.published.run}")
    page.get_by_role("link", name="Compare with another run").click()
    expect(page.locator("#settings td").first).to_have_text("min_rating")
    expect(page.locator("#settings tr")).to_have_count(1)
    page.get_by_label("Item id").fill("i3")
    page.get_by_role("button", name="Compare").click()

    own, other = ([found.item for found in run.recommend("u1")] for run in (trial, store))
    assert set(own) != set(other)
    sides = page.locator("#recommendations ol")
    expect(sides.first.locator("a")).to_have_text(own)
    expect(sides.last.locator("a")).to_have_text(other)
    expect(sides.first.locator(".unshared a")).to_have_text([item for item in own if item not in other])
    expect(page.locator("#neighbours ol").last.locator("a")).to_have_text([one.item for one in store.similar("i3", 20)])


def test_on_a_phone_the_tables_fit_and_the_run_stays_in_view(page, airflow, folder):
    page.set_viewport_size({"width": 390, "height": 500})
    held = ledger.read(str(folder / "shop"))[-1]
    for path in ("run?", "history?", "user?id=u1&", "item?id=i1&", "search?", "compare?user=u1&item=i1&"):
        page.goto(f"{airflow}/itemcf/dags/shop/{path}run={held.run}")
        too_wide = "all => all.filter(one => one.scrollWidth > one.clientWidth).map(one => one.innerText)"
        assert page.locator("html, section").evaluate_all(too_wide) == [], path
        page.evaluate("scrollTo(0, document.body.scrollHeight)")
        expect(page.locator("header")).not_to_be_in_viewport()
        expect(page.locator(".identity .badge")).to_be_in_viewport()
        expect(page.locator(".identity")).to_contain_text("max_bad_rows = 1")
