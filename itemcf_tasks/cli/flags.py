"""Flags that several commands share, and those derived from the settings model."""

import argparse
import difflib
import re
from collections.abc import Collection, Sequence
from datetime import date
from functools import partial
from itertools import pairwise, takewhile
from typing import Any, Literal, NoReturn, get_args, get_origin

from pydantic.alias_generators import to_camel

from itemcf_tasks.settings import MAHOUT_PROFILE, SHORT_FLAGS, Settings, section_of
from itemcf_tasks.settings.config import PATH_SETTINGS, absolute


def iso_date(text: str) -> date:
    try:
        return date.fromisoformat(text)
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is not a date such as 2026-03-31") from None


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number of 1 or more")
    return int(text)


class Parser(argparse.ArgumentParser):
    def __init__(self, command: str, summary: str) -> None:
        self._flags: set[str] = set()
        self._switches: set[str] = set()  # These flags may be followed by true or false.
        self._sections: dict[str, Any] = {}
        super().__init__(f"itemcf {command}", description=summary, allow_abbrev=False)

    def add_argument(self, *names: str, section: str | None = None, **options: Any) -> argparse.Action:
        """`section` is the heading under which --help lists the flag."""
        self._flags.update(name for name in names if name.startswith("-"))
        if section is None:
            return super().add_argument(*names, **options)
        if section not in self._sections:
            self._sections[section] = self.add_argument_group(section)
        action: argparse.Action = self._sections[section].add_argument(*names, **options)
        return action

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {message}\n`{self.prog} --help` lists the flags.\n")

    def parse(self, arguments: Sequence[str]) -> argparse.Namespace:
        for word in takewhile(lambda word: word != "--", arguments):
            self._refuse_unknown_flag(word.partition("=")[0])
        # Mahout lets `true` or `false` follow a switch. Without either, the switch must not swallow the next word.
        words = []
        for word, following in pairwise([*arguments, ""]):
            is_bare_switch = word in self._switches and following.lower() not in ("true", "false")
            words.append(f"{word}=true" if is_bare_switch else word)
        return self.parse_intermixed_args(words)

    def _refuse_unknown_flag(self, word: str) -> None:
        """argparse suggests no spelling, and would take -u for an abbreviation of -uif."""
        is_flag = word.startswith("--") or re.fullmatch("-[a-zA-Z]+", word)
        if is_flag and word not in self._flags:
            close = difflib.get_close_matches(word, self._flags, n=1, cutoff=0.75)
            advice = f"; did you mean {close[0]}?" if close else ""
            self.error(f"{word} is not supported{advice}")

    def add_settings(self, leave_out: Collection[str] = ()) -> None:
        for name, field in Settings.model_fields.items():
            if name in leave_out:
                continue
            spellings = [f"--{name.replace('_', '-')}", f"--{to_camel(name)}", SHORT_FLAGS.get(name)]
            flags = list(dict.fromkeys(filter(None, spellings)))
            types = (field.annotation, *get_args(field.annotation))
            self.add_argument(
                *flags,
                section=section_of(name),
                dest=name,
                action="append" if get_origin(field.annotation) is list else "store",
                default=argparse.SUPPRESS,
                metavar=_placeholder(name, types),
                help=_help(name).replace("%", "%%"),
            )
            if bool in types:
                self._switches.update(flags)

    def add_deployment(self) -> None:
        add = partial(self.add_argument, section="Configuration and engine")
        add("--config", metavar="FILE", help="A TOML file of settings. Flags override it.")
        add("--name", help="Which recommender, if the file has several.")
        add("--engine", choices=("embedded", "spark"), help="Default: embedded.")
        add("--threads", type=positive, metavar="N", help="Default: as many as the cores and the memory allow.")
        add("--master", metavar="URL", help="A Spark master or an sc:// address. Default: a local Spark.")
        add("--conf", action="append", default=[], metavar="KEY=VALUE", help="A Spark property.")

    def add_store(self) -> None:
        self.add_argument("store", metavar="STORE", type=absolute, help="The folder or URI that `run` wrote to.")

    def add_run_choice(self) -> None:
        self.add_argument("--as-of", type=iso_date, metavar="DATE", help="That date's run, not the latest.")
        self.add_argument("--run", metavar="ID", help="A run by its id, also a trial or one held back.")


def _placeholder(name: str, types: tuple[Any, ...]) -> str:
    """What --help shows in place of a setting's value."""
    for kind in types:
        if get_origin(kind) is Literal:
            return "|".join(get_args(kind))
    if name in PATH_SETTINGS:
        return "PATH"
    if bool in types:
        return "[true|false]"
    return "N" if int in types or float in types else "TEXT"


def _help(name: str) -> str:
    field = Settings.model_fields[name]
    if name in MAHOUT_PROFILE:
        return f"{field.description} Default: {field.default}. Mahout's: {MAHOUT_PROFILE[name]}."
    if field.default:
        return f"{field.description} Default: {field.default}."
    return str(field.description)


def keywords_of(options: argparse.Namespace) -> dict[str, Any]:
    """The flags of `add_deployment` and `add_settings`, as the keywords of the Python API."""
    deployment = {name: getattr(options, name) for name in ("config", "name", "engine", "threads", "master")}
    pairs = [pair.partition("=") for pair in options.conf]
    settings = {name: value for name, value in vars(options).items() if name in Settings.model_fields}
    return deployment | {"conf": {key: value for key, _, value in pairs}} | settings
