"""Measuring settings on held-out events, and searching for better ones."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import tomli_w

from itemcf_tasks.api.options import Options, with_absolute_paths
from itemcf_tasks.api.staging import Data, Stage, staged
from itemcf_tasks.engines import Engine
from itemcf_tasks.errors import ItemcfError
from itemcf_tasks.evaluation import summary
from itemcf_tasks.evaluation.baselines import baselines
from itemcf_tasks.evaluation.events import PARSING, read_events
from itemcf_tasks.evaluation.judging import Judge
from itemcf_tasks.evaluation.report import Report
from itemcf_tasks.evaluation.splits import Method, Split, Splitter
from itemcf_tasks.evaluation.tuning import search
from itemcf_tasks.settings import Settings, make_settings

Candidate = str | os.PathLike[str] | Mapping[str, Any]  # a TOML file, or settings
# Candidates must agree on these, because they say what the events are and which of them are to be predicted.
THE_QUESTION = (*PARSING, "timezone", "target_event", "allow_seen", "only_seen")


@dataclass(frozen=True)
class Tuning:
    changes: dict[str, Any]  # the better settings; empty if the starting ones are kept
    explanation: list[str]
    report: Report  # of the settings before and after, on the test part
    config: dict[str, Any]  # the whole configuration, with the changes

    def write_config(self, path: str | os.PathLike[str]) -> None:
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        Path(path).write_text(tomli_w.dumps(self.config), encoding="utf-8")


def evaluate(
    data: Data | None = None,
    *,
    test: Data | None = None,
    split: Method | None = None,
    test_share: float = 0.1,
    folds: int = 1,
    k: int = 10,
    compare: Sequence[Candidate] | None = None,
    **keywords: Any,
) -> Report:
    """Measure the settings on held-out events, beside baselines, as `itemcf evaluate` does.

    `data` and the further keywords are as for `fit`. `test` is the held-out part; without it, `data` is split.
    `compare` is two TOML files or dictionaries of settings, which are then measured against each other.
    """
    _check(k, test, is_split_chosen=split is not None or folds != 1)
    with staged(keywords) as stage:
        if compare is None:
            settings = stage.options.settings
            models = {"itemcf": settings} | baselines(settings)
            subject = "itemcf"
        else:
            models, common_input = _candidates(compare, stage.options, needs_input=data is None)
            if data is None and common_input:
                data = common_input
            settings = next(iter(models.values()))
            subject = list(models)[-1]
        # Reading with event weights passes over a value column, which a model without them would miss.
        if not all(model.event_weights for model in models.values()):
            settings = settings.model_copy(update={"event_weights": None})
        inputs = stage.inputs(data)
        test_inputs = None if test is None else stage.inputs(test)
        with stage.options.open_engine(settings) as engine:
            splitter = _splitter(settings, split, test_share, folds)
            splits = _splits(inputs, test_inputs, splitter, settings, stage, engine)
            judge = Judge(splits, settings, k, f"{stage.scratch}/test", engine)
            return summary.compare(judge, models, subject)


def tune(
    data: Data | None = None,
    *,
    trials: int = 40,
    test: Data | None = None,
    split: Method | None = None,
    test_share: float = 0.1,
    folds: int = 1,
    k: int = 10,
    **keywords: Any,
) -> Tuning:
    """Search for better settings, as `itemcf tune` does. Settings that are given as keywords stay fixed.

    The search sees only validation parts, which are cut from the training part. `folds` is their number.
    """
    _check(k, test, is_split_chosen=False)
    with staged(keywords) as stage:
        settings = stage.options.settings
        inputs = stage.inputs(data)
        test_inputs = None if test is None else stage.inputs(test)
        splitter = _splitter(settings, split, test_share, folds)
        with stage.options.open_engine(settings) as engine:
            [outer] = _splits(inputs, test_inputs, replace(splitter, folds=1), settings, stage, engine)
            test_judge = Judge([outer], settings, k, f"{stage.scratch}/test", engine)
            # With the same seed, a random split would draw exactly the pairs that are already gone.
            inner = replace(splitter, seed=splitter.seed ^ 1).split(outer.train, f"{stage.scratch}/validation", engine)
            judge = Judge(inner, settings, k, f"{stage.scratch}/validation", engine)
            found = search(judge, settings, fixed=stage.options.given, trials=trials)
            tuned = settings.model_copy(update=found.changes)
            report = summary.compare(test_judge, {"tuned": tuned, "before": settings}, subject="tuned")
        return Tuning(found.changes, found.explanation, report, _configuration(tuned, inputs, stage))


def _check(k: int, test: Data | None, is_split_chosen: bool) -> None:
    if k < 1:
        raise ItemcfError("k must be 1 or more")
    if test is not None and is_split_chosen:
        raise ItemcfError("--test is the held-out part, so it goes with neither --split nor --folds")


def _splitter(settings: Settings, method: Method | None, share: float, folds: int) -> Splitter:
    return Splitter(
        method=method, share=share, folds=folds, seed=settings.random_seed, target_event=settings.target_event
    )


def _splits(
    inputs: list[str],
    test_inputs: list[str] | None,
    splitter: Splitter,
    settings: Settings,
    stage: Stage,
    engine: Engine,
) -> list[Split]:
    events = read_events(inputs, settings, f"{stage.scratch}/events", engine)
    if test_inputs is None:
        return splitter.split(events, f"{stage.scratch}/test", engine)
    test = read_events(test_inputs, settings, f"{stage.scratch}/test", engine, block_count=len(events.blocks))
    names = [os.path.basename(name) for name in test_inputs if stage.is_lasting(name)]
    return [Split(events, test, description=", ".join(names) or "the test frame")]


def _candidates(
    compare: Sequence[Candidate], options: Options, needs_input: bool
) -> tuple[dict[str, Settings], list[str]]:
    """Each one's settings by name, and the input that their files name. They go between --config and the flags."""
    if isinstance(compare, str | Mapping) or len(compare) != 2:
        raise ItemcfError("compare takes a list of two: each a TOML file or a dictionary of settings")
    models = {}
    inputs = set()
    for letter, candidate in zip("AB", compare, strict=True):
        if isinstance(candidate, Mapping):
            name = letter
            own = with_absolute_paths(candidate)
        else:
            deployment = Options(config=candidate, name=options.name).deployment
            name = os.fspath(candidate)
            own = deployment.settings
            inputs.add(tuple(deployment.input))
        models[name] = make_settings(options.deployment.settings, own, options.given)
    if len(models) < 2:
        raise ItemcfError("--compare needs two different files")
    first, second = models.values()
    differing = [name for name in THE_QUESTION if getattr(first, name) != getattr(second, name)]
    inputs.discard(())
    if needs_input and len(inputs) > 1:
        differing.append("input")
    if differing:
        raise ItemcfError(
            f"{' and '.join(models)} differ in {', '.join(differing)}, so they would not be measured on the same "
            "events: give one value for both on the command line"
        )
    return models, list(inputs.pop()) if inputs else []


def _configuration(settings: Settings, inputs: list[str], stage: Stage) -> dict[str, Any]:
    """The given configuration, if any, with the settings that differ from the profile's. Frames are left out."""
    usual = Settings.model_validate({"profile": settings.profile}).model_dump() | {"profile": "default"}
    differing = {
        name: "none" if value is None else value
        for name, value in settings.model_dump().items()
        if value != usual[name] and stage.is_lasting(str(value))
    }
    deployment = stage.options.deployment.model_dump(exclude_defaults=True, exclude={"settings"})
    return deployment | {"input": list(filter(stage.is_lasting, inputs)), "settings": differing}
