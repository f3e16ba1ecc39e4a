"""One small table, in the forms in which people save it, and how to read it back from a store."""

import bz2
import csv
import gzip
import io
import json
from datetime import UTC, datetime, timedelta, timezone

import pyarrow as pa
import pyarrow.parquet as pq

from tests.support import DAY, JANUARY, itemcf

ROWS = [
    (user, item, (user + item) % 9 / 2 + 0.5, JANUARY + (user * 3 + k) * DAY + 3600 * user + 60 * k)
    for user in range(1, 8)
    for k, item in enumerate(range(100 + user, 104 + user))
]
HEADER = ("userId", "movieId", "rating", "timestamp")


def text(rows=ROWS, sep=",", header=HEADER, end="\n", cell=str):
    return "".join(sep.join(map(cell, row)) + end for row in [*([header] if header else []), *rows])


def timed(spell):
    return [(*row[:3], spell(datetime.fromtimestamp(row[3], UTC))) for row in ROWS]


def parquet(**types):
    columns = dict(zip(HEADER, map(pa.array, zip(*ROWS, strict=True)), strict=True))
    sink = pa.BufferOutputStream()
    pq.write_table(pa.table(columns | {n: columns[n].cast(t) for n, t in types.items()}), sink, row_group_size=10)
    return sink.getvalue().to_pybytes()


def json_lines(rows):
    return "".join(json.dumps(dict(zip(HEADER, row, strict=True))) + "\n" for row in rows)


COMMAS = [(u, i, str(v).replace(".", ","), t) for u, i, v, t in ROWS]
NOTES = [(f'"a, ""b""\n{k},2,3"', t, i, 9.99, u, v) for k, (u, i, v, t) in enumerate(ROWS)]
LATE_KEY = '{"user":1,"item":1}\n' * 5000 + '{"user":1,"item":2,"user_rating":-5}\n'
FORMS = {
    **{
        f"{name}, {'header' if header else 'no header'}": text(sep=sep, header=header)
        for name, sep in {
            "comma": ",",
            "tab": "\t",
            "semicolon": ";",
            "pipe": "|",
            "space": " ",
            "colons": "::",
        }.items()
        for header in (HEADER, None)
    },
    "padded spaces": text(sep="   ", header=None, end=" \n "),
    "comma and space": text(sep=", "),
    "title": "Ratings, March\n\nExported by the shop\n" + text(),
    "title, no header": "March ratings,,,\n,,,\n" + text(header=None),
    "comment": "# from the shop\n" + text(header=None),
    "empty rows": "\n\n" + text(end="\n\n,,,\n   \n"),
    "BOM": "\ufeff" + text(),
    "BOM, no header": "\ufeff" + text(header=None),
    "CRLF": text(end="\r\n"),
    "CR": text(end="\r"),
    "no last line end": text().rstrip(),
    "trailing delimiter": text(ROWS[:0]) + text(header=None, end=",\n"),
    "quoted": text(cell='"{}"'.format),
    "quoted after a space": text(sep=", ", cell='"{}"'.format),
    "decimal commas": text(COMMAS, ";"),
    "decimal commas, no header": text(COMMAS, ";", None),
    "decimal commas, spaces": text(COMMAS, " ", None),
    "quoted decimal commas": text(COMMAS, cell='"{}"'.format),
    "extra columns": text(NOTES, header=("Note", "InvoiceDate", "StockCode", "UnitPrice", "CustomerID", "Quantity")),
    "other names": text(header=("User-ID", "product_id", "WEIGHT", "created_at")),
    "Spark's names": text(header=("_c0", "_c1", "_c2", "_c3")),
    "pandas' index": text([(k, *row) for k, row in enumerate(ROWS)], header=("", 0, 1, 2, 3)),
    "pandas' numbers": text(header=range(4)),
    "pandas' numbers, by flag": (text(header=range(4)), "--header", "true"),
    "Excel's names": text(header=("Column1", "Column2", "Column3", "Column4")),
    "three decimals": text(
        [(u, i, f"{v:.3f}", t) for u, i, v, t in ROWS if v >= 1] + [r for r in ROWS if r[2] < 1], ";"
    ),
    "commented header": "# " + text(sep=" "),
    "time first": text([(row[3], *row[:3]) for row in timed(datetime.isoformat)], header=None),
    "compact minutes": text(timed("{:%Y%m%d%H%M}".format)),
    "Parquet, decimals": parquet(userId=pa.decimal128(22, 2)),
    "header again": text(ROWS[:9]) + text(ROWS[9:]),
    "joined, each with a BOM": "\ufeff" + text(ROWS[:9]) + "\ufeff" + text(ROWS[9:]),
    "joined, no header": "\ufeff" + text(ROWS[:9], header=None) + "\ufeff" + text(ROWS[9:], header=None),
    "a rule under the header": text([["-------"] * 4, *ROWS]),
    "float ids": text([(float(u), f"{i}.0" if u % 2 else i, v, t) for u, i, v, t in ROWS]),
    "milliseconds": text([(*row[:3], row[3] * 1000) for row in ROWS]),
    "float seconds": text([(*row[:3], float(row[3])) for row in ROWS]),
    "ISO": text(timed(lambda t: t.isoformat()), header=None),
    "ISO, no zone": text(timed("{:%Y-%m-%d %H:%M:%S}".format)),
    "ISO, offset": text(timed(lambda t: t.astimezone(timezone(-timedelta(hours=5.5))).isoformat())),
    "ISO, mixed": text(timed(lambda t: f"{t:%Y-%m-%dT%H:%M:%S.000Z}" if t.day % 2 else f"{t:%Y-%m-%d %H:%M}")),
    "day first": text(timed("{:%d/%m/%Y %H:%M}".format)),
    "day first, offset": text(timed("{:%d.%m.%Y %H:%M:%S+00:00}".format)),
    "day first, local": (text(timed(lambda t: f"{t + timedelta(hours=9):%d/%m/%Y %T}")), "--timezone", "Asia/Tokyo"),
    "month first": text(timed("{:%-m/%-d/%y %-I:%M %p}".format)),
    "month names": text(timed("{:%a, %d %b %Y %H:%M:%S GMT}".format), ";"),
    "ctime": text(timed(datetime.ctime)),
    "compact": text(timed("{:%Y%m%d%H%M%S}".format)),
    "spreadsheet days": text([(*row[:3], row[3] / DAY + 25569) for row in ROWS]),
    "gzip.gz": gzip.compress(text().encode()),
    "bzip2.bz2": bz2.compress(text().encode()),
    "Zstandard.zst": pa.compress(text().encode(), "zstd", asbytes=True),
    "Ctrl-A": text(sep="\x01", header=None),
    "any delimiter": (text(sep="~"), "--delimiter", "~"),
    "a delimiter of two bytes": (text(sep="¦", cell='"{}"'.format), "--delimiter", "¦"),
    "a delimiter by its code": (text(sep="\x02"), "--delimiter", "\\002"),
    "Parquet": parquet(),
    "Parquet, other types": parquet(userId=pa.float64(), movieId=pa.uint16(), timestamp=pa.timestamp("s")),
    "JSON Lines": json_lines(ROWS),
    "JSON Lines, mixed types": json_lines([(float(u), i, str(v) if u % 2 else v, t) for u, i, v, t in ROWS]),
    "UTF-16": (text().encode("utf-16"), "--encoding", "utf-16"),
    "cp1252": (("Données\n" + text()).encode("cp1252"), "--encoding", "cp1252"),
    "time format": (text(timed("{:%H%M %j/%Y}".format)), "--time-format", "%H%M %j/%Y"),
    "local times": (text(timed(lambda t: f"{t + timedelta(hours=9):%F %T}")), "--timezone", "Asia/Tokyo"),
    "columns by name": (
        text(header=("wer", "was", "Note", "wann")),
        *("--user-column=wer", "--item-column=was", "--rating-column=note", "--time-column=wann"),
    ),
    "columns by position": (text([row[::-1] for row in ROWS], header=None), "--user-column=4", "--item-column=3"),
}


def events(store):
    lines = itemcf("export", store, "--table", "readRatings").out.splitlines()[1:]
    rows = (line.split(",") for line in lines)
    return sorted((int(u), int(i), float(v), datetime.fromisoformat(t).timestamp()) for u, i, v, t in rows)


def read(folder, content, *flags, name="ratings", ok=True):
    (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return itemcf("run", folder / name, "-o", folder / "store", *flags, ok=ok)


def read_rows(store):
    """The events that the last run read, as dicts of text."""
    return list(csv.DictReader(io.StringIO(itemcf("export", store, "--table", "readRatings").out)))
