"""Every other path that users call, on a small and a large input of another seed."""

import gzip
import json
import re
import sys
import tempfile
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq

from benchmarks.measuring import ITEMCF, STORE, manifest, measure, ours, show
from benchmarks.shapes import FOLDER, MOVIES, generate
from itemcf_tasks.export import to_file
from tests import servers

SIZES = {"100k": MOVIES.scaled(0.004), "10M": MOVIES.scaled(0.4)}
PLAIN = {"quoting_style": "none", "quoting_header": "none"}
ARROW = """
import pathlib, sys, time, pyarrow.csv
started = time.perf_counter()
pyarrow.csv.read_csv(sys.argv[1])
pathlib.Path(sys.argv[2]).write_text(str(time.perf_counter() - started))
"""


def write_forms(table: pa.Table, folder: Path) -> list[Path]:
    def csv(name: str, rows: pa.Table, **options: str) -> None:
        pa.csv.write_csv(rows, folder / name, pa.csv.WriteOptions(**options))

    iso = table["timestamp"].cast(pa.timestamp("s")).cast(pa.string())
    parts = [pc.utf8_slice_codeunits(iso, *span) for span in ((8, 10), (5, 7), (0, 4), (10, 16))]
    spelled = pc.binary_join_element_wise(parts[0], "/", parts[1], "/", parts[2], parts[3], "")
    csv("plain.csv", table, **PLAIN)
    csv("quoted.csv", table, quoting_style="all_valid")
    csv("iso-times.csv", table.set_column(3, "timestamp", iso), **PLAIN)
    csv("day-first.csv", table.set_column(3, "timestamp", spelled), **PLAIN)
    text = (folder / "plain.csv").read_bytes()
    (folder / "colons.dat").write_bytes(text.replace(b",", b"::"))
    (folder / "spaces.txt").write_bytes(text.replace(b",", b" "))
    (folder / "decimal-commas.csv").write_bytes(text.replace(b",", b";").replace(b".", b","))
    (folder / "plain.csv.gz").write_bytes(gzip.compress(text, 1))
    to_file.write((pa.table(batch) for batch in table.to_batches(1 << 18)), str(folder / "lines.jsonl"), "jsonl")
    pq.write_table(table, folder / "table.parquet")
    return sorted(folder.iterdir())


def paths() -> None:
    for size, shape in SIZES.items():
        with tempfile.TemporaryDirectory(dir=FOLDER) as name, servers.postgres(Path(name, "logs")) as port:
            (folder := Path(name, "in")).mkdir()
            table, plain, out = generate(shape, seed=2), folder / "plain.csv", Path(name, "out")
            for path in write_forms(table, folder):
                cost = ours(path, "--end-phase", 0, work={})
                (job,) = STORE.glob("work/readRatings/*/*/manifest.json")
                show(
                    f"{size}, phase 0 of {path.name}",
                    f"{cost.seconds:.2f} s",
                    f"reading {json.loads(job.read_text())['seconds']:.2f} s",
                )
            measure([sys.executable, "-c", ARROW, plain, out])
            show(f"{size}, Arrow's CSV reader alone", f"{float(out.read_text()):.2f} s")

            pa.csv.write_csv(
                table.select([0, 1]).take(list(range(0, len(table), 10))), pairs := Path(name, "pairs.csv")
            )
            pa.csv.write_csv(pa.table({"id": pc.unique(table["user"])[::2]}), ids := Path(name, "ids.csv"))
            for flag, path in (
                ("--filter-file", pairs),
                ("--user-item-file", pairs),
                ("--users-file", ids),
                ("--items-file", ids),
            ):
                show(f"{size}, run {flag}", f"{ours(plain, flag, path, '--allow-seen', work={}).seconds:.2f} s")
            for command in ("recommenditembased", "itemsimilarity"):
                show(f"{size}, {command}", f"{measure([ITEMCF, command, '-i', plain, '-o', out], out).seconds:.2f} s")
            show(f"{size}, evaluate", measure([ITEMCF, "evaluate", plain]))
            show(f"{size}, run -n 16", f"{ours(plain, '-n', 16, work={}).seconds:.2f} s")
            targets = [f"{name}/out.{ending}" for ending in ("csv", "parquet", "jsonl", "txt")]
            for target in (*targets, f"sqlite:///{name}/out.sqlite", f"postgresql://airflow@127.0.0.1:{port}/postgres"):
                seconds, rows = (
                    measure([ITEMCF, "export", STORE, "--to", target]).seconds,
                    manifest()["counters"]["RECOMMENDATIONS"],
                )
                show(
                    f"{size}, export to {re.split('[./]', target)[-1]}",
                    f"{seconds:.2f} s",
                    f"{rows:,} rows, {rows / seconds:,.0f} a second",
                )
