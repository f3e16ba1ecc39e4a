"""Flags that several commands share, and those derived from the settings model."""

import argparse
import difflib
import re
from collections.abc import Collection, Sequence
from datetime import date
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
        super().__init__(f"itemcf {command}", description=summary, allow_abbrev=False)
        self._switches: set[str] = set()

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {message}\n`{self.prog} --help` lists the flags.\n")

    def parse(self, arguments: Sequence[str]) -> argparse.Namespace:
        # A switch takes Mahout's `true` or `false` after it, and must not take an input file for one.
        following = [*arguments[1:], ""]
        words = [
            f"{word}=true" if word in self._switches and after.lower() not in ("true", "false") else word
            for word, after in zip(arguments, following, strict=False)
        ]
        for word in words[: words.index("--") if "--" in words else None]:
            flag = word.partition("=")[0]
            is_short = re.fullmatch("-[a-zA-Z]+", flag)  # argparse would take -u for -uif
            if (flag.startswith("--") or is_short) and flag not in self._option_string_actions:
                close = difflib.get_close_matches(flag, list(self._option_string_actions), 1, 0.75)
                self.error(f"{flag} is not supported" + (f"; did you mean {close[0]}?" if close else ""))
        return self.parse_intermixed_args(words)

    def add_settings(self, leave_out: Collection[str] = ()) -> None:
        groups: dict[str, Any] = {}
        for name, field in Settings.model_fields.items():
            if name in leave_out:
                continue
            section, kinds = section_of(name), (field.annotation, *get_args(field.annotation))
            groups[section] = groups.get(section) or self.add_argument_group(section)
            spellings = (f"--{name.replace('_', '-')}", f"--{to_camel(name)}", SHORT_FLAGS.get(name))
            flags = list(dict.fromkeys(filter(None, spellings)))
            choices = ["|".join(get_args(kind)) for kind in kinds if get_origin(kind) is Literal]
            shape = "[true|false]" if bool in kinds else "N" if int in kinds or float in kinds else "TEXT"
            default = (
                "" if field.default in (None, False) and name not in MAHOUT_PROFILE else f" Default: {field.default}."
            )
            default += f" Mahout's: {MAHOUT_PROFILE[name]}." if name in MAHOUT_PROFILE else ""
            groups[section].add_argument(
                *flags,
                dest=name,
                default=argparse.SUPPRESS,
                metavar=choices[0] if choices else "PATH" if name in PATH_SETTINGS else shape,
                help=f"{field.description}{default}".replace("%", "%%"),
            )
            self._switches |= set(flags) if bool in kinds else set()

    def add_deployment(self) -> None:
        group = self.add_argument_group("Configuration and engine")
        group.add_argument("--config", metavar="FILE", help="A TOML file of settings. Flags override it.")
        group.add_argument("--name", help="Which recommender, if the file has several.")
        group.add_argument("--engine", choices=("embedded", "spark"), help="Default: embedded.")
        group.add_argument("--threads", type=positive, metavar="N", help="Default: every core that is allowed.")
        group.add_argument("--master", metavar="URL", help="A Spark master or an sc:// address. Default: local[*].")
        group.add_argument("--conf", action="append", default=[], metavar="KEY=VALUE", help="A Spark property.")

    def add_store(self) -> None:
        self.add_argument("store", metavar="STORE", type=absolute, help="The folder or URI that `run` wrote to.")

    def add_run_choice(self) -> None:
        self.add_argument("--as-of", type=iso_date, metavar="DATE", help="That date's run, not the latest.")
        self.add_argument("--run", metavar="ID", help="A run by its id, also a trial or one held back.")


def keywords_of(options: argparse.Namespace) -> dict[str, Any]:
    """The flags of `add_deployment` and `add_settings`, as the keywords of the Python API."""
    deployment = {name: getattr(options, name) for name in ("config", "name", "engine", "threads", "master")}
    pairs = [pair.partition("=") for pair in options.conf]
    settings = {name: value for name, value in vars(options).items() if name in Settings.model_fields}
    return deployment | {"conf": {key: value for key, _, value in pairs}} | settings
