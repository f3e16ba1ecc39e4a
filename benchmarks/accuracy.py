"""`make bench-accuracy DATA=FOLDER`: nDCG@10 and coverage on the public sets, beside baselines and peers."""

import argparse
import os
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from benchmarks import accuracy_peers, protocol
from benchmarks.shapes import FOLDER
from itemcf_tasks import tune
from itemcf_tasks.api.staging import staged
from itemcf_tasks.cli.report import print_table
from itemcf_tasks.evaluation.baselines import baselines
from itemcf_tasks.evaluation.events import read_events
from itemcf_tasks.evaluation.judging import Judge, Measurement
from itemcf_tasks.evaluation.splits import Split
from itemcf_tasks.evaluation.summary import summarise
from itemcf_tasks.settings import make_settings

K = 10
Measured = dict[str, list[Measurement]]


@contextmanager
def judge_of(data_set: protocol.DataSet, data: Path) -> Iterator[Judge]:
    with staged(data_set.settings) as stage, stage.options.open_engine(stage.options.settings) as engine:
        settings = stage.options.settings
        train, test = data_set.load(data)
        split = Split(
            train=read_events(stage.inputs(train), settings, f"{stage.scratch}/train", engine),
            test=read_events(stage.inputs(test), settings, f"{stage.scratch}/test", engine),
            description="the test part",
        )
        yield Judge([split], settings, K, stage.scratch, engine)


def measure_itemcf(judge: Judge, data_set: protocol.DataSet, with_baselines: bool) -> Measured:
    settings = make_settings(data_set.settings)
    models = {"itemcf": settings} | (baselines(settings) if with_baselines else {})
    return {name: judge.measure(model) for name, model in models.items()}


def measure_tuned(judge: Judge, data_set: protocol.DataSet, data: Path) -> Measured:
    train, test = data_set.load(data)
    tuning = tune(train, test=test, split=data_set.validation, **data_set.settings)
    print(*tuning.explanation, sep="\n", flush=True)
    return {"itemcf, tuned": judge.measure(make_settings(data_set.settings, tuning.changes))}


def measure_peers(judge: Judge, set_name: str) -> Measured:
    """Each peer at the setting that does best on the test part, which favours it."""
    [fold] = judge.folds
    measured = {}
    for name in accuracy_peers.PEERS:
        paths = sorted(accuracy_peers.folder_of(set_name, name).glob("*.parquet"))
        tried = [fold.measure_lists([str(path)]) for path in paths]
        if tried:
            measured[name] = [max(tried, key=lambda measurement: measurement.per_user["ndcg"].mean())]
    return measured


def run_peers(data: Path, set_names: list[str]) -> None:
    command = [FOLDER / "peers/bin/python", "-W", "ignore", "-m", "benchmarks.accuracy_peers", data, *set_names]
    subprocess.run(command, check=True, env=os.environ | {"PYTHONPATH": ""})


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="The folder of the public sets.")
    parser.add_argument("--sets", nargs="+", choices=list(protocol.SETS), default=list(protocol.SETS), metavar="SET")
    parser.add_argument(
        "--only",
        nargs="+",
        choices=("itemcf", "baselines", "tuned", "peers"),
        default=["itemcf", "baselines", "peers"],
        help="What to measure. Default: all but tuned. The baselines bring itemcf with them.",
    )
    return parser.parse_args()


def main() -> None:
    options = parse_arguments()
    if "peers" in options.only:
        run_peers(options.data, options.sets)
    cells: dict[str, dict[str, str]] = {}
    for set_name in options.sets:
        data_set = protocol.SETS[set_name]
        with judge_of(data_set, options.data) as judge:
            measured: Measured = {}
            if "itemcf" in options.only or "baselines" in options.only:
                measured |= measure_itemcf(judge, data_set, with_baselines="baselines" in options.only)
            if "tuned" in options.only:
                measured |= measure_tuned(judge, data_set, options.data)
            if "peers" in options.only:
                measured |= measure_peers(judge, set_name)
            report = summarise(judge, measured, subject=next(iter(measured)))
        ndcg = report.models[report.subject].ndcg
        cells[set_name] = {"users": f"{report.users:,}", "95% margin": f"{ndcg.high - ndcg.mean:.4f}"}
        for name, scores in report.models.items():
            cells[set_name][name] = f"{scores.ndcg.mean:.4f} ({scores.coverage:.1%})"
        print(set_name, cells[set_name], flush=True)
    columns = list(dict.fromkeys(name for row in cells.values() for name in row))
    rows = [[set_name, *(row.get(name, "-") for name in columns)] for set_name, row in cells.items()]
    print_table(["nDCG@10 (coverage)", *columns], rows)


if __name__ == "__main__":
    main()
