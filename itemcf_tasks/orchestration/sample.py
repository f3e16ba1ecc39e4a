"""A small synthetic data set, with times and titles, for the demo and for a first `itemcf up`."""

import csv
import random
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any, NamedTuple

NOUNS_OF_GENRE = {
    "space": "Orbit Comet Nebula Signal Station Galaxy",
    "crime": "Alibi Witness Heist Verdict Suspect Ransom",
    "sea": "Harbour Tide Lighthouse Voyage Reef Anchor",
    "west": "Canyon Sheriff Prairie Stagecoach Saddle Frontier",
    "romance": "Letter Waltz Promise Summer Garden Serenade",
    "fantasy": "Dragon Crown Spell Tower Forest Prophecy",
}
ADJECTIVES = ("Last", "Silent", "Golden", "Hidden", "Broken", "Distant", "Crimson", "Second")
HIGH_RATINGS = (3.5, 4, 4.5, 5)
LOW_RATINGS = (1, 2, 2.5, 3)


class Film(NamedTuple):
    genre: str
    title: str


def write_sample(folder: Path, users: int = 600, days: int = 90) -> None:
    """Write ratings.csv and titles.csv. The events end yesterday, so that nightly runs and backfills find some."""
    draw = random.Random(1)
    films = [
        Film(genre, f"The {adjective} {noun} ({genre})")
        for genre, nouns in NOUNS_OF_GENRE.items()
        for noun in nouns.split()
        for adjective in ADJECTIVES
    ]
    draw.shuffle(films)
    midnight = datetime.now(UTC).replace(hour=0, minute=0, second=0, microsecond=0)

    ratings = []
    for user in range(1, users + 1):
        # Each user favours two genres, and films near the front of the list are the popular ones.
        liked = draw.sample(list(NOUNS_OF_GENRE), 2)
        odds = [(20 if film.genre in liked else 1) / (place + 10) for place, film in enumerate(films)]
        watched = draw.choices(range(len(films)), odds, k=draw.randint(6, 40))
        for place in sorted(set(watched)):
            moment = midnight - timedelta(seconds=draw.randrange(1, days * 86400))
            stars = draw.choice(HIGH_RATINGS if films[place].genre in liked else LOW_RATINGS)
            ratings.append((user, place + 1, stars, f"{moment:%Y-%m-%d %H:%M:%S}"))

    folder.mkdir(parents=True, exist_ok=True)
    _write_csv(folder / "ratings.csv", ("user", "item", "rating", "time"), ratings)
    _write_csv(folder / "titles.csv", ("item", "title"), [(place + 1, film.title) for place, film in enumerate(films)])


def _write_csv(path: Path, header: tuple[str, ...], rows: list[Any]) -> None:
    with open(path, "w", newline="") as file:
        csv.writer(file).writerows([header, *rows])
