"""Puts itemcf's messages into Airflow's terms, and shows them on the run's own page."""

import re
import textwrap
from typing import Any

from itemcf_tasks.orchestration.form import DEPLOYMENT_ONLY, RUN_FIELDS, Trigger
from itemcf_tasks.pipeline.graph import JOBS
from itemcf_tasks.settings import Settings, setting_name

FIRST_JOB = next(iter(JOBS))
LOG_WIDTH = 110
# Airflow shows a task's label in the column "Map Index". The run's note would stand out more, but a task cannot read
# it, and so could only overwrite what a person has written there.
LABEL_TEMPLATE = "{{ label | default('') }}"
MAX_LABEL_LENGTH = 200

# A flag, and the word after it if that is surely its value.
_FLAG = re.compile(r"`?(?<![\w'\"/-])--(?P<name>[a-z][\w-]*)(?: (?P<value>\d+|[A-Z]+|true|false|none|embedded)\b)?`?")


def explain_failure(message: str) -> str:
    """The message with the form's names in place of command-line flags, and with what to do next in Airflow."""
    named = []

    def as_field(flag: re.Match[str]) -> str:
        name = setting_name(flag["name"])
        if name not in Settings.model_fields and name not in RUN_FIELDS:
            return flag[0]
        named.append(name)
        return f"`{name} = {flag['value']}`" if flag["value"] else f"`{name}`"

    message = _FLAG.sub(as_field, message).rstrip(".")
    if re.search(r"\bclear \w+", message):
        return f"{message}."
    return f"{message}.\n{_next_step(named)}"


def _next_step(named: list[str]) -> str:
    # The first task records the input and the settings, so a fix takes effect only once that task has run again.
    clear = f"clear {FIRST_JOB} with its downstream tasks"
    if "force" in named:
        return f"To do so, trigger a new run with `force` ticked. Or fix the cause, and {clear}."
    if any(name in Settings.model_fields and name not in DEPLOYMENT_ONLY for name in named):
        return (
            f"After you fix the input or the configuration file, {clear}. Or trigger a new run with the setting in "
            "the field `settings`, and tick `publish`, or else that run is a trial and is not served."
        )
    return f"After you fix the cause, {clear}."


def explain_trial(trigger: Trigger) -> str:
    changed = ", ".join(f"`{name}`" for name in trigger.changes) or "the configuration"
    return (
        f"This run is a trial and is not served, because the form changed {changed}. "
        "To serve it, trigger it again with `publish` ticked."
    )


def set_label(context: Any, message: str) -> None:
    """Show the start of the message beside the task, in the run's list of tasks."""
    context["label"] = textwrap.shorten(message, MAX_LABEL_LENGTH, placeholder=" ...")


def wrapped(message: str) -> str:
    """Airflow's log view does not wrap long lines unless it is asked to."""
    lines = [
        textwrap.fill(line, LOG_WIDTH, break_long_words=False, break_on_hyphens=False) for line in message.splitlines()
    ]
    return "\n".join(lines)
