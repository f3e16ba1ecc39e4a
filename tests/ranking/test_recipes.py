"""The recipes of docs/shop.md, run as they are printed, on a shop whose right answers are known."""

import json
import random
import re
import shlex
from collections import Counter
from pathlib import Path

import pytest

from tests.support import DAY, JANUARY, itemcf, write

PAGE = (Path(__file__).parents[2] / "docs/shop.md").read_text()
OUT_OF_STOCK = {11, 12}


def aisle(item):
    return item // 10


def brand(item):
    return f"brand{item % 7}"


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    """Customer c shops in aisle c % 4, and item 17 always goes into a basket with item 18."""
    folder = tmp_path_factory.mktemp("shop")
    draw = random.Random(0)
    orders = []
    for invoice in range(400):
        customer = invoice % 100
        items = {10 * (customer % 4) + draw.randrange(10) for _ in range(2)}
        if 17 in items:
            items.add(18)
        orders += [(f"INV{invoice}", customer, item, JANUARY + invoice * DAY // 10) for item in items]
    write(folder / "orders.csv", orders, "InvoiceNo,CustomerID,item,time")
    products = [
        (item, f"Thing {item}", brand(item), "Garden" if item % 2 else "Kitchen|Gifts", 1) for item in range(40)
    ]
    write(folder / "products.csv", products, "item,title,brand,category,margin")
    write(folder / "out-of-stock.csv", [[item] for item in OUT_OF_STOCK])
    return folder, {(customer, item) for _, customer, item, _ in orders}


@pytest.fixture
def follow(shop, monkeypatch):
    """Runs a recipe, and returns the items that each of its look-ups shows."""
    monkeypatch.chdir(shop[0])

    def follow(heading):
        block = re.search(rf"### {heading}\n.*?```sh\n(.*?)```", PAGE, re.DOTALL)[1]
        answers = []
        for _, command, *words in map(shlex.split, block.splitlines()):
            if command == "run":
                itemcf(command, *words)
            else:
                answers.append([row["item"] for row in json.loads(itemcf(command, *words, "--json").out)])
        return answers

    return follow


def bought_by(shop, customer):
    return {item for buyer, item in shop[1] if buyer == customer}


def test_a_home_page_and_a_product_page(follow, shop):
    [home] = follow("A home page")
    assert len(home) == 10 and aisle(home[0]) == 42 % 4
    assert not set(home) & (bought_by(shop, 42) | OUT_OF_STOCK)
    assert max(Counter(map(brand, home)).values()) <= 2
    [similar] = follow("A product page")
    assert {aisle(item) for item in similar} == {1} and not set(similar) & OUT_OF_STOCK


def test_bought_together(follow):
    similar, for_basket = follow("Bought together")
    assert similar[0] == for_basket[0] == 18
    assert not {17, 3} & set(for_basket)


def test_a_reorder_list(follow, shop):
    [reorder] = follow("A reorder list")
    assert set(reorder) == bought_by(shop, 42)


def test_a_category_page(follow):
    [kitchen] = follow("A category page")
    assert len(kitchen) == 10 and all(item % 2 == 0 for item in kitchen)


def test_the_users_to_mail_about_an_item(follow, shop):
    [customers] = follow("The users to mail about an item")
    prospects = {customer for customer in range(1, 100, 4) if (customer, 17) not in shop[1]}
    assert len(customers) == 20 and set(customers[: len(prospects) // 2]) <= prospects
    assert not any((customer, 17) in shop[1] for customer in customers)
