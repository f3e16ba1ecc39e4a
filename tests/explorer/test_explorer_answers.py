import html
import re
from dataclasses import asdict

import pytest

from itemcf_tasks.lookup import Store
from itemcf_tasks.store import ledger
from tests.explorer.stores import BIG, HTML, ODD_ITEM, ODD_USER
from tests.support import itemcf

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
    for part in (f"Held back: {held.reason}", "few.csv:102", "max_bad_rows 1", "split on comma"):
        assert part in text(answer)
    assert f'href="user?run={held.run}"' in answer.text
    assert admin.get("/dags/shop/api/user", params={"id": "u1", "run": held.run}).json()["run"] == held.run


def test_charts_show_published_dates_and_credit_accuracy_to_the_lists_date(admin):
    page = admin.get("/dags/shop/history").text
    days = [re.findall(r"<title>2026-01-(\d\d):", figure) for figure in page.split("<figure>")[1:]]
    assert days == [["07", "08", "09"]] * 4 + [["08", "09"], ["07", "08"]]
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
