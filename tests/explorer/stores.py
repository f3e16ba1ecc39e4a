"""The stores that the explorer's tests look into."""

import csv
import random
import shutil
from datetime import date, timedelta

from itemcf_tasks.store import ledger
from tests.support import DAY, JANUARY, itemcf, random_events

HTML = "<img src=x onerror=\"document.title='ran'\"><script>document.title='ran'</script>"
ODD_USER, ODD_ITEM = "../a/b?c=d&e#f %2F+é", "x/../y?<i>z</i>&run=0"
BIG = 2**63 - 100  # a double cannot tell this id from its neighbours
TYPED_USERS = 700  # enough to calibrate on


def write_csv(path, header, rows):
    with open(path, "w", newline="") as file:
        csv.writer(file).writerows([header.split(), *rows])
    return path


def make_shop(folder):
    """Text ids and HTML titles; three published dates, and then a run that is held back and has a rejected row."""
    events = [
        (f"u{user}" if user else ODD_USER, f"i{item}" if item else ODD_ITEM, value, time)
        for user, item, value, time in random_events()
    ]
    titles = [(ODD_ITEM, HTML), *((f"i{item}", f"Thing {item} {HTML}") for item in range(1, 40))]
    flags = ["--output", folder / "shop", "--catalog", write_csv(folder / "titles.csv", "item title", titles)]
    ratings = write_csv(folder / "shop.csv", "user item rating time", events)
    for day in (7, 8, 9):
        itemcf("run", ratings, *flags, "--as-of", f"2026-01-{day:02}")
    few = write_csv(folder / "few.csv", "user item rating time", [*events[:100], ("u1", "i1", HTML, JANUARY + DAY)])
    itemcf("run", few, *flags, "--as-of", "2026-01-12", "--max-bad-rows", 1, ok=False)


def make_big(folder):
    """64-bit ids and the id 0, with no titles and no times."""
    rows = [(BIG + user, item and BIG + item, value) for user, item, value, _ in random_events()]
    itemcf("run", write_csv(folder / "big.csv", "user item rating", rows), "--output", folder / "big")


def typed_events():
    """Views in ten groups of users, each with its own items. A third of the views end in a purchase a day later."""
    draw = random.Random(0)
    for user in range(TYPED_USERS):
        for item in draw.sample(range(20), 9):
            time = JANUARY + draw.randrange(9 * DAY)
            yield user, user % 10 * 100 + item, "view", time
            if draw.random() < 1 / 3:
                yield user, user % 10 * 100 + item, "purchase", time + DAY


def make_typed(folder):
    """Event types with a target, enough users to calibrate on, and a catalogue with attributes."""
    events = list(typed_events())
    items = [(item, f"Thing {item}", f"Brand {item // 100}", HTML) for item in sorted({row[1] for row in events})]
    catalog = write_csv(folder / "things.csv", "item title brand note", items)
    log = write_csv(folder / "typed.csv", "user item event time", events)
    itemcf("run", log, "--output", folder / "typed", "--catalog", catalog, "--target-event", "purchase")


def make_tried(folder):
    """By date: a withdrawn run, a damaged one, the served one, one that was rolled back, and two trials.

    Two DAG runs, `first` and `second`, share the served run.
    """
    store = folder / "tried"
    flags = [folder / "shop.csv", "--output", store, "--timezone", "Pacific/Auckland"]
    for day in (5, 6, 7, 8):
        itemcf("run", *flags, "--as-of", f"2026-01-{day:02}")
    itemcf("rollback", store)
    itemcf("withdraw", store, tried(folder, 5).run)
    itemcf("run", *flags, "--as-of", "2026-01-09", "--trial", "--min-rating", 4)
    itemcf("run", *flags, "--as-of", "2026-01-10", "--trial", "--num-recommendations", 4)

    served = tried(folder, 7)
    for later_by, label in enumerate(["first", "second"], 1):
        started = served.started + timedelta(microseconds=later_by)
        ledger.add(str(store), served.model_copy(update={"label": label, "started": started}))
    shutil.rmtree(store / tried(folder, 6).folder / "lookup")


def tried(folder, day):
    return next(entry for entry in ledger.runs(ledger.read(str(folder / "tried"))) if entry.day == date(2026, 1, day))
