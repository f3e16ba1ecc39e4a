"""A small synthetic data set, with times and titles, for the demo and for a first `itemcf up`."""

import csv
import random
from datetime import UTC, datetime, timedelta
from pathlib import Path

GENRES = {
    "space": "Orbit Comet Nebula Signal Station Galaxy",
    "crime": "Alibi Witness Heist Verdict Suspect Ransom",
    "sea": "Harbour Tide Lighthouse Voyage Reef Anchor",
    "west": "Canyon Sheriff Prairie Stagecoach Saddle Frontier",
    "romance": "Letter Waltz Promise Summer Garden Serenade",
    "fantasy": "Dragon Crown Spell Tower Forest Prophecy",
}
MOODS = ("Last", "Silent", "Golden", "Hidden", "Broken", "Distant", "Crimson", "Second")


def write_sample(folder: Path, users: int = 600, days: int = 90) -> None:
    """Each viewer favours two genres. The events end yesterday, so nightly runs and backfills find some."""
    draw, today = random.Random(1), datetime.now(UTC).replace(hour=0, minute=0, second=0, microsecond=0)
    films = [
        (genre, f"The {mood} {noun} ({genre})") for genre in GENRES for noun in GENRES[genre].split() for mood in MOODS
    ]
    draw.shuffle(films)
    ratings = []
    for user in range(1, users + 1):
        liked = draw.sample(list(GENRES), 2)
        odds = [(20 if genre in liked else 1) / (number + 10) for number, (genre, _) in enumerate(films)]
        for film in sorted(set(draw.choices(range(len(films)), odds, k=draw.randint(6, 40)))):
            moment = today - timedelta(seconds=draw.randrange(1, days * 86400))
            stars = draw.choice((3.5, 4, 4.5, 5) if films[film][0] in liked else (1, 2, 2.5, 3))
            ratings.append((user, film + 1, stars, f"{moment:%Y-%m-%d %H:%M:%S}"))
    titles = [(number, title) for number, (_, title) in enumerate(films, 1)]
    folder.mkdir(parents=True, exist_ok=True)
    for name, rows in (
        ("ratings", [("user", "item", "rating", "time"), *ratings]),
        ("titles", [("item", "title"), *titles]),
    ):
        with open(folder / f"{name}.csv", "w", newline="") as file:
            csv.writer(file).writerows(rows)
