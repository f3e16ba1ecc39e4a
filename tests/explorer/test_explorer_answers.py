import html
import re
from collections import Counter
from dataclasses import asdict
from zoneinfo import ZoneInfo

import pyarrow.parquet as pq
import pytest

from itemcf_tasks.lookup import Store
from itemcf_tasks.store import ledger
from tests.explorer.stores import BIG, HTML, ODD_ITEM, ODD_USER, TYPED_USERS, tried
from tests.support import itemcf, random_events

pytestmark = pytest.mark.slow


def text(answer, status=200):
    assert answer.status_code == status
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", answer.text)).split())


def test_json_gives_what_the_python_api_gives(admin, folder):
    run = Store(folder / "shop").run()
    user = admin.get("/dags/shop/api/user", params={"id": ODD_USER, "count": 3}).json()
    assert (user["known"], len(user["recommendations"])) == (True, 3)
    assert user["recommendations"] == list(map(asdict, run.recommend(ODD_USER, 3)))
    item = admin.get("/dags/shop/api/item", params={"id": ODD_ITEM}).json()
    assert (item["title"], item["neighbours"]) == (HTML, list(map(asdict, run.similar(ODD_ITEM))))
    basket = admin.get("/dags/shop/api/basket", params={"item": [ODD_ITEM, "i3", "nothing"]}).json()
    assert basket["unknown"] == ["nothing"]
    assert basket["recommendations"] == list(map(asdict, run.for_basket([ODD_ITEM, "i3"])))


def test_integer_ids_are_strings_in_json(admin, folder):
    expected = Store(folder / "big").for_basket([0])
    found = admin.get("/dags/big/api/basket?item=0").json()["recommendations"]
    assert expected[0].item > BIG
    assert [(row["item"], row["because"]) for row in found] == [(str(one.item), "0") for one in expected]


def test_pages_do_without_titles_and_times(admin):
    assert f"User {BIG + 1} " in (user := text(admin.get(f"/dags/big/user?id={BIG + 1}")))
    assert "because of" in user
    assert "Item 0 " in text(admin.get("/dags/big/item?id=0"))
    assert "has no titles" in text(admin.get("/dags/big/search"))
    assert "needs a later run" in text(admin.get("/dags/big/history"))


def test_a_held_back_run_says_why_and_its_links_stay_with_it(admin, folder):
    held = ledger.read(str(folder / "shop"))[-1]
    answer = admin.get("/dags/shop/run", params={"run": held.run})
    for part in ("held back", held.reason, "few.csv:102", "max_bad_rows 1", "split on comma"):
        assert part in text(answer)
    assert f'href="user?run={held.run}"' in answer.text
    assert admin.get("/dags/shop/api/user", params={"id": "u1", "run": held.run}).json()["run"] == held.run


def test_charts_show_published_dates_and_credit_accuracy_to_the_lists_date(admin):
    page = admin.get("/dags/shop/history").text
    days = [re.findall(r"<title>2026-01-(\d\d):", figure) for figure in page.split("<figure>")[1:]]
    assert days == [["07", "08", "09"]] * 6 + [["08", "09"], ["07", "08"]]
    assert "held back" in page


def test_a_breakdown_names_the_part_that_is_no_item(admin, folder):
    run = Store(folder / "shop").run()
    shares = run.explain("u1", run.recommend("u1")[0].item)
    first = text(admin.get("/dags/shop/user?id=u1")).split("because of")[1]
    assert f" and {sum(part.item is not None for part in shares) - 1} more From " in first
    assert "What is trending" in first


def test_a_long_table_has_pages(admin, folder):
    titles = [found.title for found in Store(folder / "shop").similar("i1")]
    assert len(titles) > 25
    first = admin.get("/dags/shop/item?id=i1")
    second = text(admin.get("/dags/shop/" + html.unescape(re.search(r'href="([^"]*)">Next', first.text)[1])))
    assert f" 26 {titles[25]}" in second
    assert f" 25 {titles[24]}" not in second


def test_what_is_missing_is_said(admin):
    assert "This DAG run has no results" in text(admin.get("/dags/shop/dag-run?id=manual__1"))
    assert "not in this run" in text(admin.get("/dags/shop/user?id=nobody"))
    assert "no such item" in text(admin.get("/dags/shop/item?id=nothing"), 404)
    assert "no such item" in admin.get("/dags/shop/api/item?id=nothing").json()["detail"]
    assert admin.get("/dags/shop/api/user?id=u1&count=0").status_code == 422


def test_a_store_is_picked_up_as_it_fills(admin, folder):
    assert "Nothing is published yet" in text(admin.get("/dags/empty/run"), 404)
    assert "first published run" in text(admin.get("/dags/empty/history"))
    for day in ("2026-01-05", "2026-01-06"):
        itemcf("run", folder / "shop.csv", "--output", folder / "empty", "--as-of", day)
        assert f"Run of {day}" in text(admin.get("/dags/empty/run"))


def test_a_pasted_id_may_have_spaces_around_it(admin):
    for path, name, given in (("user", "id", "u1"), ("item", "id", "i3"), ("compare", "user", "u1")):
        pasted, clean = (admin.get(f"/dags/shop/{path}", params={name: id}) for id in (f" {given}\t", given))
        assert text(pasted) == text(clean)
    assert "Thing 3 " in text(admin.get("/dags/shop/search", params={"q": " i3 "}))


def test_a_damaged_run_and_a_bad_address_get_a_page(admin, folder):
    damaged = {"run": tried(folder, 6).run, "id": "u1"}
    for path in ("run", "user", "compare"):
        assert "damaged" in text(admin.get(f"/dags/tried/{path}", params=damaged), 500)
    assert "damaged" in admin.get("/dags/tried/api/user", params=damaged).json()["detail"]
    for path, status, words in (
        ("/dags/shop/nothing", 404, "no such page"),
        ("/dags/shop/run/", 404, "no such page"),
        ("/dags/nothing/run", 404, "no such recommender"),
        ("/dags/shop/compare?other=nothing", 404, "no such run"),
        ("/dags/big/compare", 404, "no other run"),
        ("/dags/shop/item", 422, "id: Field required"),
        ("/dags/shop/history?page=last", 422, "page: Input should be a valid integer"),
    ):
        answer = admin.get(path)
        assert words in text(answer, status)
        assert answer.headers["content-type"].startswith("text/html")


def test_the_history_tells_runs_apart(admin, folder):
    table = text(admin.get("/dags/tried/history")).split(" Runs ")[1]
    rows = re.split(r"(?<!started) 2026-01-", table)[1:]
    assert re.match(r"10 trial .* num_recommendations = 4 ", rows[0])
    assert re.match(r"09 trial .* min_rating = 4.0 ", rows[1])
    assert rows[2].startswith("08 rolled back ")
    assert rows[3].startswith("07 served ")
    assert "=" not in rows[3]
    assert rows[5].startswith("05 withdrawn ")


def test_a_run_that_is_not_served_says_why(admin, folder):
    for day, words in ((5, "it was withdrawn"), (8, "it was rolled back"), (9, "it is a trial")):
        page = text(admin.get("/dags/tried/run", params={"run": tried(folder, day).run}))
        assert f"is not served, because {words}" in page
    assert "has a newer cut-off" in text(
        admin.get("/dags/shop/run", params={"run": ledger.read(str(folder / "shop"))[0].run})
    )
    assert "not served" not in text(admin.get("/dags/tried/run"))


@pytest.mark.parametrize("dag_run", ["first", "second"])
def test_a_reused_run_is_headed_with_the_dag_run_that_led_to_it(admin, folder, dag_run):
    answer = admin.get("/dags/tried/dag-run", params={"id": dag_run}, follow_redirects=True)
    assert f"Run of 2026-01-07 {tried(folder, 7).run} · {dag_run} 2 DAG runs share" in text(answer)
    assert f'href="user?run={tried(folder, 7).run}&amp;dag_run={dag_run}"' in answer.text


def test_times_are_in_the_configured_zone(admin, folder):
    assert "Events before 2026-01-07 00:00:00 NZDT" in text(admin.get("/dags/tried/run"))
    times = [seen.time for seen in Store(folder / "tried").run().history("u1")]
    local_dates = [str(time.astimezone(ZoneInfo("Pacific/Auckland")).date()) for time in times]
    assert local_dates != [str(time.date()) for time in times]
    assert re.findall(r">(2026-01-\d\d)</td>", admin.get("/dags/tried/user?id=u1").text) == local_dates


def test_a_run_shows_its_calibration_and_what_its_lists_hold(admin, folder):
    run = Store(folder / "typed").run()
    page = text(admin.get("/dags/typed/run"))
    evidence = run.published.calibration.evidence
    assert f"This run {evidence.ndcg:.3g} The defaults {evidence.default_ndcg:.3g}" in page
    assert f"Trending items {evidence.trending_ndcg:.3g}" in page
    assert f"Concentration {run.published.lists.concentration:.3g}" in page
    assert "purchase target" in page

    rows = pq.read_table(folder / "typed/latest/recommendations").to_pylist()
    personal = sum(row["source"] != "trending" for row in rows) / len(rows)
    assert f"Personal {100 * personal:.3g}%" in page
    lists_with_item = Counter(row["item"] for row in rows)
    item, share = re.search(r"Share of lists Thing (\d+) ([\d.]+)%", page).groups()
    assert lists_with_item[int(item)] == max(lists_with_item.values())
    assert share == f"{100 * lists_with_item[int(item)] / TYPED_USERS:.3g}"


def test_event_types_and_attributes_are_shown(admin, folder):
    run = Store(folder / "typed").run()
    user = next(
        user
        for user in range(TYPED_USERS)
        if {found.source for found in run.recommend(user)} >= {"own", "similar"}
        and {seen.event for seen in run.history(user)} == {"view", "purchase"}
    )
    page = text(admin.get("/dags/typed/user", params={"id": user}))
    for seen in run.history(user):
        assert f"{seen.title} {seen.event} " in page
    own = next(found for found in run.recommend(user) if found.source == "own")
    assert f"{own.title} because the user has had it (view)" in page
    similar = next(found for found in run.recommend(user) if found.source == "similar")
    assert f"{similar.title} because of Thing {similar.because} ({similar.because_event})" in page
    assert f"brand Brand 1 note {HTML}" in text(admin.get("/dags/typed/item?id=101"))


def test_a_rating_under_the_minimum_is_shown_as_given(admin, folder):
    trial = tried(folder, 9)  # It has a min_rating of 4.
    events = sorted(random_events(), key=lambda event: event[3])
    given = {item: value for user, item, value, time in events if user == 1 and time < trial.cutoff.timestamp()}
    page = text(admin.get("/dags/tried/user", params={"id": "u1", "run": trial.run}))
    disliked = {item: value for item, value in given.items() if item and value < 4}
    assert disliked
    for item, value in disliked.items():
        assert f" i{item} {value:g} 0.000 " in page
