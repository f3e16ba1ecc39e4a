"""The roles of a file's columns, while they are being worked out."""

from dataclasses import dataclass, field

from itemcf_tasks.ratings.columns.contents import Column
from itemcf_tasks.ratings.columns.wanted import FLAGS, Wanted


@dataclass
class Guess:
    wanted: Wanted
    columns: list[Column]
    is_by_name: bool  # or else by position
    found: dict[str, Column] = field(default_factory=dict)  # by role
    questions: dict[str, str] = field(default_factory=dict)  # by role; they are all asked at once

    @property
    def spare(self) -> list[Column]:
        taken = {column.position for column in self.found.values()}
        return [column for column in self.columns if column.position not in taken]

    def is_open(self, role: str) -> bool:
        return role in self.wanted.open_roles and role not in self.found and role not in self.questions

    def guessed(self, role: str) -> Column | None:
        """The role's column, unless the user chose it."""
        return None if role in self.wanted.chosen else self.found.get(role)

    def ask(self, role: str, question: str) -> None:
        self.questions.setdefault(role, question)

    def ask_which(self, role: str, candidates: list[Column]) -> None:
        choices = " or ".join(map(str, candidates))
        advice = self.wanted.advice(f"choose with {FLAGS.get(role)}", "keep only one")
        self.ask(role, f"the {role} could be {choices}: {advice}")

    def ask_whether(self, role: str, column: Column, doubt: str = "") -> None:
        flag = FLAGS[role]
        self.ask(role, f"{doubt}is {column} the {role}? Give {flag} {column.as_flag}, or {flag} none")
