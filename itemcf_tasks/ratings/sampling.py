"""Settles how each file is to be read, from a sample of it, before any task starts."""

import re
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace

from itemcf_tasks.errors import ItemcfError
from itemcf_tasks.ratings import listing, numbers, times
from itemcf_tasks.ratings.columns.assigning import assign
from itemcf_tasks.ratings.columns.contents import ENOUGH_ROWS, columns_of
from itemcf_tasks.ratings.columns.wanted import ID_ROLES, Wanted
from itemcf_tasks.ratings.formats import FORMATS
from itemcf_tasks.ratings.formats.base import Sample, Unreadable
from itemcf_tasks.ratings.layout import InputFile, Layout
from itemcf_tasks.ratings.numbers import ValueRules
from itemcf_tasks.ratings.times import TimeRules
from itemcf_tasks.settings.reading import ReadingSettings
from itemcf_tasks.store import files

NULL_WORDS = ("NULL", "null", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "None", "<NA>", "-")

_RESULT_COLUMNS = (["user", "item", "score", "rank"], ["item", "neighbour", "score", "rank"])
_ALWAYS_SAMPLED = 16  # files; a later one that starts like one of these is read in the same way
_REMOTE_THREADS = 8


@dataclass
class Sampler:
    wanted: Wanted
    settings: ReadingSettings
    may_guess: bool = False  # that a file is like the others, without opening it
    has_guessed: bool = False
    passed_over: dict[str, str] = field(default_factory=dict)  # the reason, by path
    _first_in: dict[tuple[str, str | None], Layout] = field(default_factory=dict)  # by folder and event type
    _positions_of: dict[tuple[str | None, ...], dict[str, int]] = field(
        default_factory=dict
    )  # by event type and header

    def settle(self, input_files: Sequence[InputFile]) -> list[Layout]:
        """The layouts of the files that have rows. A file without a header follows the first of its folder."""
        firsts = {_folder(file): file for file in reversed(input_files) if file.size}
        layouts = self._settle_many(list(reversed(firsts.values())))
        self._first_in = {_folder(layout.file): layout for layout in layouts}
        layouts += self._settle_many([file for file in input_files if firsts.get(_folder(file)) is not file])
        return sorted(layouts, key=lambda layout: layout.source.uri)

    def _settle_many(self, input_files: list[InputFile]) -> list[Layout]:
        # The first goes alone, so that it is always the one that settles what its header means.
        sampled = _for_each(self._sample, input_files[:1])
        sampled += _for_each(self._sample, input_files[1:_ALWAYS_SAMPLED])

        def follow_or_sample(file: InputFile) -> Layout | None:
            for model in sampled:
                if self._can_follow(file, model):
                    return replace(model, file=file)
            return self._sample(file)

        return sampled + _for_each(follow_or_sample, input_files[_ALWAYS_SAMPLED:])

    def _can_follow(self, file: InputFile, model: Layout) -> bool:
        if file.source.event_type != model.source.event_type:
            return False
        if not model.names and self._folders_header(file) != self._folders_header(model.file):
            return False
        if self.may_guess and model.format.probably_fits(file):
            self.has_guessed = True
            return True
        try:
            return model.format.also_fits(file, model)
        except Unreadable:  # It has another format, or its own sample will name the cause.
            return False

    def _folders_header(self, file: InputFile) -> list[str] | None:
        first = self._first_in.get(_folder(file))
        return first.names if first else None

    def _sample(self, file: InputFile) -> Layout | None:
        first = self._first_in.get(_folder(file))
        try:
            format = next(format for format in FORMATS if format.recognises(file))
            sample = format.sample(file, self._wanted_of(file), like=first.format if first else None)
        except Unreadable as error:
            raise ItemcfError(f"{file.source.uri}, line {error.line}: {error}") from None
        except ItemcfError as error:
            raise ItemcfError(f"{file.source.uri}: {error}") from None
        return self.layout_from(sample, file)

    def _wanted_of(self, file: InputFile) -> Wanted:
        return self.wanted.without_event_column() if file.source.event_type else self.wanted

    def layout_from(self, sample: Sample, file: InputFile) -> Layout | None:
        """None for a file that is passed over."""
        if self.wanted.is_ratings and (sample.names or [])[:4] in _RESULT_COLUMNS:
            self.passed_over[file.source.uri] = listing.OWN_OUTPUT
            return None
        if not sample.rows:
            self.passed_over[file.source.uri] = listing.EMPTY
            return None
        positions = self._positions(sample, file)
        columns = columns_of(sample.names, sample.width, sample.rows)
        cells = {role: columns[position].filled for role, position in positions.items() if position < sample.width}
        values = cells.get("value", [])
        items = cells.get("item", [])
        time_format = self.settings.time_format or times.numeric_format(cells.get("time", []))
        return Layout(
            file=file,
            format=sample.format,
            names=sample.names,
            width=sample.width,
            positions=positions,
            types=sample.types,
            values=ValueRules(
                decimal=self.settings.decimal or numbers.decimal_mark(values),
                may_group_by_point=sample.format.may_group_by_point,
                is_boolean=numbers.are_booleans(values),
            ),
            times=TimeRules(self.settings.timezone, time_format),
            day_orders=frozenset() if time_format else frozenset(times.day_orders(cells.get("time", []))),
            integer_ids=frozenset(role for role in ID_ROLES if _are_integers(cells.get(role, []))),
            is_weighted=bool(self.settings.event_weights),
            lists_items=len(set(items)) == len(items) >= ENOUGH_ROWS and sample.width > len(positions),
        )

    def _positions(self, sample: Sample, file: InputFile) -> dict[str, int]:
        first = self._first_in.get(_folder(file))
        if not sample.names and first and type(first.format) is type(sample.format) and first.width == sample.width:
            return first.positions
        header = (file.source.event_type, *(sample.names or []))
        if header in self._positions_of:  # One header has one meaning, whatever a small file's few rows suggest.
            return self._positions_of[header]
        try:
            positions = assign(sample.names, sample.width, sample.rows, self._wanted_of(file))
        except ItemcfError as error:
            raise ItemcfError(f"{file.source.uri}: {error}") from None
        if sample.names:
            self._positions_of[header] = positions
        return positions


def _for_each(settle: Callable[[InputFile], Layout | None], input_files: list[InputFile]) -> list[Layout]:
    """Threads hide the delay of an object store. On a local disk they would only wait for each other."""
    if all(files.is_local(file.path) for file in input_files):
        return list(filter(None, map(settle, input_files)))
    with ThreadPoolExecutor(_REMOTE_THREADS) as pool:
        return list(filter(None, pool.map(settle, input_files)))


def _folder(file: InputFile) -> tuple[str, str | None]:
    return file.source.uri.rpartition("/")[0], file.source.event_type


def _are_integers(cells: list[str]) -> bool:
    """Nearly all, so that a damaged id does not make the column one of text."""
    others = [cell for cell in cells if cell not in NULL_WORDS and not re.fullmatch(r"-?[0-9]+(\.0)?", cell)]
    return len(others) < 0.2 * len(cells)


def agree_on_decimal_mark(layouts: list[Layout]) -> list[Layout]:
    """A file that does not show its decimal mark has that of the others."""
    marks = {layout.values.decimal for layout in layouts}
    if len(marks) != 2 or None not in marks:
        return layouts
    (mark,) = marks - {None}
    return [replace(layout, values=replace(layout.values, decimal=mark)) for layout in layouts]


def check_alike(layouts: list[Layout], wanted: Wanted) -> None:
    """Refuse files of ratings that cannot all be parts of one input."""
    user_names = {layout.name("user") for layout in layouts if layout.names and not layout.lists_items}
    is_typed_by_file = any(layout.source.event_type for layout in layouts)
    first_of_type: dict[str | None, Layout] = {}
    for layout in layouts:
        uri = layout.source.uri
        if layout.lists_items and layout.names and user_names and layout.name("user") not in user_names:
            raise ItemcfError(
                f"{uri} looks like a catalogue and not like ratings: it lists each item once, and its column "
                f"{layout.name('user')!r} is not the user column of the other files. Leave it out, or give it as "
                "--catalog"
            )
        if is_typed_by_file and not layout.has_event_types:
            raise ItemcfError(f"{uri} has no event type, though other inputs do: give it one, as in purchase=FILE")
        _check_both(layouts[0], layout, "times", lambda each: each.is_timed)
        first = first_of_type.setdefault(layout.source.event_type, layout)  # Orders have quantities, but views do not.
        if not wanted.is_lenient:
            _check_both(first, layout, "values", lambda each: "value" in each.positions)
        _check_same_order(first, layout)


def _check_both(first: Layout, other: Layout, what: str, has_it: Callable[[Layout], bool]) -> None:
    if has_it(first) != has_it(other):
        raise ItemcfError(f"only one of {first.source.uri} and {other.source.uri} has {what}: make them alike")


def _check_same_order(first: Layout, other: Layout) -> None:
    if bool(first.names) == bool(other.names) or _folder(first.file) == _folder(other.file):
        return
    if any(first.positions[role] != other.positions[role] for role in ID_ROLES):
        raise ItemcfError(
            f"only one of {first.source.uri} and {other.source.uri} has a header, and it does not start with user "
            "and item: give both one"
        )
