"""What a person would check by eye, on public data."""

from collections import Counter

from itemcf_tasks.lookup import Store
from tests.support import itemcf, table


def test_the_godfathers_first_neighbour_is_part_two_and_no_reason_is_disliked(data, tmp_path):
    films = data / "ml-latest-small"
    itemcf("run", films / "ratings.csv", "--catalog", films / "movies.csv", "-o", tmp_path)
    run = Store(tmp_path).run()
    assert run.similar(858)[0].title == "Godfather: Part II, The (1974)"
    ratings = {(user, seen.item): seen.value for user in run.some_users(1000) for seen in run.history(user)}
    assert min(ratings[user, because] for user, _, _, _, because, _ in table(tmp_path) if because) == 3


def test_no_product_is_a_close_neighbour_of_a_tenth_of_the_shop(data, tmp_path):
    itemcf("run", data / "online-retail/by-day", "--calibrate", "false", "-o", tmp_path)
    top_tens = [row for row in table(tmp_path, "similarities") if row[3] <= 10]
    [(_, most)] = Counter(row[1] for row in top_tens).most_common(1)
    assert most < 0.1 * len({row[0] for row in top_tens})
