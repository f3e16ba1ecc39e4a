"""One small table, saved as people save it, and files that must be refused."""

import gzip
import json
from datetime import UTC, datetime, timedelta, timezone

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support import DAY, JANUARY, MAHOUT_SUM, assert_same, itemcf, manifest, run, scores, table, write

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


@pytest.mark.parametrize("memory", ["512MB", "2KB"], ids=["whole", "in pieces"])
@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_events(tmp_path, form, memory):
    content, *flags = FORMS[form] if isinstance(FORMS[form], tuple) else [FORMS[form]]
    ran = read(tmp_path, content, *flags, "--memory", memory, "--end-phase", 0, name=form)
    assert events(tmp_path / "store") == ROWS
    assert "Read 1 file: " in ran.err and f"Used {len(ROWS)} of {len(ROWS)} rows\n" in ran.err


def test_files_folders_and_globs_in_different_forms(tmp_path, engine):
    write(tmp_path / "a/part-0.csv", ROWS[:7], ",".join(HEADER))
    write(tmp_path / "a/part-1.csv", ROWS[7:14])
    write(tmp_path / "a/sub/x.csv", [row[::-1] for row in ROWS[14:21]], ",".join(HEADER[::-1]))
    for passed_over in ("a/_SUCCESS", "a/.part-0.csv.crc", "a/_temporary/part-9", "a/README.txt", "b/other.txt"):
        write(tmp_path / passed_over, [["not ratings"]])
    write(tmp_path / "a/empty.csv", [], ",".join(HEADER))
    (tmp_path / "b/rest.jsonl").write_text(json_lines(ROWS[21:]))
    inputs = [tmp_path / "a", tmp_path / "b/*.jsonl", tmp_path / "a/part-0.csv"]
    for _ in range(2):  # the second time, the store is in the input folder
        itemcf("run", *inputs, "-o", tmp_path / "a/store", *engine)
        assert events(tmp_path / "a/store") == ROWS


def test_a_file_without_a_header_does_not_borrow_one_from_another_folder(tmp_path):
    write(tmp_path / "in/a/x.csv", [row[::-1] for row in ROWS], ",".join(HEADER[::-1]))
    write(tmp_path / "in/b/y.csv", ROWS)
    assert "give both one" in itemcf("run", tmp_path / "in", "-o", tmp_path / "store", ok=False).err


def test_spark_reads_through_hadoops_file_systems(tmp_path, spark):
    write(tmp_path / "data/ratings.csv", ROWS)
    flags = ["viewfs://test/mounted", "-o", tmp_path / "store"]
    assert "only the Spark engine" in itemcf("run", *flags, ok=False).err
    hadoop = spark.session.sparkContext._jsc.hadoopConfiguration()
    hadoop.set("fs.viewfs.mounttable.test.link./mounted", f"file://{tmp_path}/data")
    itemcf("run", *flags, "--engine", "spark")
    assert events(tmp_path / "store") == ROWS


def test_without_a_header_a_third_column_of_epoch_times_is_a_time(tmp_path):
    assert events(run(tmp_path, [(u, i, t) for u, i, _, t in ROWS])) == [(u, i, 1, t) for u, i, _, t in ROWS]


@pytest.mark.parametrize(
    "content",
    [
        '{"user":1,"item":1}\n{"page":"/"}\n{"user":2,"item":2}',
        '{"user":1,"item":1}\n{"user":NaN,"item":1}\n{"user":2,"item":2}',
        "1\t1\n\\N\t1\n2\t2",
    ],
)
def test_rows_without_ids_are_counted(tmp_path, content):
    assert "Used 2 of 3 rows; 1 have no user or item" in read(tmp_path, content).err


@pytest.mark.parametrize(
    ("content", "flags", "values"),
    [
        ("user,item,liked\n1,1,TRUE\n1,2,False\n1,3,yes\n", (), [1, 0, 1]),
        ('{"user":1,"item":1,"liked":true}\n{"user":1,"item":2,"liked":false}', (), [1, 0]),
        ('{"user":1.0,"item":1,"liked":true}\n{"user":1,"item":2,"liked":false}', (), [1, 0]),
        ("user;item;plays\n1;1;17\n1;2;1.000\n", ("--decimal", "comma"), [17, 1000]),
        ("user;item;plays\n1;1;17\n1;2;1.000\n1;3;2.000.000\n", (), [17, 1000, 2e6]),
        ("user,item,rating\n1,1,17\n1,2,1.125\n", (), [17, 1.125]),
        ("user;item;rating\n1;1;4.000\n1;2;1.125\n", (), [4, 1.125]),
        ("user;item;rating\n" + "1;1;4\n" * 400 + "1;2;1.125\n1;3;0.5\n", (), [4] * 400 + [1.125, 0.5]),
        ("user,item,time\n1,1,35\n1,2,410\n", ("--rating-column", "time"), [35, 410]),
        pytest.param(LATE_KEY, ("--rating-column", "user_rating"), [1] * 5000 + [-5], id="late key"),
        ("0,1,2\n" + "".join(f"{k // 3},{k + 2},1\n" for k in range(20)), (), [2] + [1] * 20),
    ],
)
def test_values_are_read_as_they_are_meant(tmp_path, content, flags, values):
    read(tmp_path, content, *flags, "--end-phase", 0)
    lines = itemcf("export", tmp_path / "store", "--table", "readRatings").out.splitlines()[1:]
    assert [float(line.split(",")[2]) for line in lines] == values


def test_a_price_is_never_a_value(tmp_path):
    assert {row[2] for row in events(run(tmp_path, ROWS, header="user,item,price,time"))} == {1}


def test_a_late_date_settles_day_and_month(tmp_path):
    rows = [(k, k % 7, "01/02/2026") for k in range(9000)] + [(1, 2, "13/02/2026")]
    assert events(run(tmp_path, rows, header="user,item,date"))[0][3] == JANUARY + 31 * DAY


def test_late_rows_turn_ids_into_text(tmp_path):
    rows = [(k % 500, k % 7) for k in range(20000)] + [("007", 1), ("007", "0104257"), (7, "A b"), (3, "7.00")]
    store = run(tmp_path, rows, "--memory", "1MB")
    assert {("007", "0104257"), ("7", "A b")}.isdisjoint(scores(store))
    assert {("7", "0104257"), ("007", "A b"), ("007", "7.00")} <= scores(store).keys()


def test_digits_that_parquet_typed_as_text_stay_text(tmp_path):
    read(tmp_path, parquet(movieId=pa.string()))
    assert [type(cell) for cell in table(tmp_path / "store")[0][:2]] == [int, str]


def test_filter_files_are_read_by_the_same_rules(tmp_path):
    rows = [("Ann Lee", "007"), ("Ann Lee", 7), ("Ann Lee", "x"), ("Ann Lee", 8), (17850, 8), ("Bo", 8), ("Cy", 8)]
    (tmp_path / "users").write_text("\ufeffCustomerID\r\n17850.0\r\n\r\nBo\r\n")
    (tmp_path / "items").write_text('"007"\nx\n')
    (tmp_path / "pairs").write_text("item;user\nx;17850.0\n7;Bo\n")
    flags = ["--usersFile", tmp_path / "users", "--itemsFile", tmp_path / "items", "--filterFile", tmp_path / "pairs"]
    assert scores(run(tmp_path, rows, *MAHOUT_SUM, *flags)).keys() == {("17850", "007"), ("Bo", "007"), ("Bo", "x")}


def test_a_lists_id_column_beats_its_names_and_the_run_says_so(tmp_path):
    users = write(tmp_path / "users.csv", [(1, "a@example.com"), (2, "b@example.com")], "id,email")
    items = write(tmp_path / "items.csv", [(106, "Pot"), (107, "Pan")], "id,name")
    ran = read(tmp_path, text(), "--users-file", users, "--items-file", items, "--catalog", items)
    assert scores(tmp_path / "store").keys() == {(1, 106), (1, 107), (2, 106), (2, 107)}
    assert "Read catalog: delimited text, split on comma, header; item = id, title = name\n" in ran.err
    assert "No id" not in ran.err and manifest(tmp_path / "store")["counters"]["TITLES"] == 2

    others = write(tmp_path / "others.csv", [("x", "y")], "id,title")
    ran = read(tmp_path, text(), "--users-file", others, "--catalog", others, "--trial")
    assert "No id in the list of users" in ran.err and "No id in the catalogue" in ran.err


@pytest.mark.parametrize(
    ("folder", "is_event_date"),
    [
        ("dt=20260102", True),
        ("InvoiceDate=2026-01-02", True),
        ("date=2026-01-02%2000%3A00%3A00.000000000", True),
        ("year=2026/month=1/day=2", True),
        ("signup_date=2026-01-02", False),
        ("snapshot_date=2026-01-02", False),
    ],
)
def test_only_a_partition_by_the_events_date_is_pruned(tmp_path, folder, is_event_date):
    write(tmp_path / "in" / folder / "a.csv", ROWS)
    write(tmp_path / "in/b.csv", ROWS)
    ran = itemcf("run", tmp_path / "in", "-o", tmp_path / "store", "--as-of", "2026-02-01", "--window", 20)
    assert f" of {len(ROWS) * (1 if is_event_date else 2)} rows" in ran.err


GOOD = text()
REFUSED = {
    "no number": (GOOD + f"1,2,five,{JANUARY}\n", "line 30: the value 'five' is not a finite number"),
    "NaN": (GOOD + f"\n1,2,NaN,{JANUARY}\n", "line 31: the value 'nan' is not"),
    "infinite": (GOOD + f"1,2,inf,{JANUARY}\n", "line 30: the value 'inf' is not"),
    "no time": (GOOD + "1,2,3,soon\n", "line 30: the time 'soon' cannot be read"),
    "no such day": (GOOD + "1,2,3,2026-02-30\n", "line 30: the time '2026-02-30' cannot"),
    "zone name": (GOOD + "1,2,3,2026-03-31 09:00:00 CET\n", "line 30: the time '2026-03-31 09:00:00 CET' cannot"),
    "duration": (parquet(timestamp=pa.duration("s")), "choose with --time-column"),
    "backslash": ('user,item\n1,"12\\" pizza"\n', "line 2: a quote in an id"),
    "workbook": (b"PK\x03\x04\x14\x00", "a workbook or an archive"),
    "empty time": (GOOD + "1,2,3,\n", "line 30: the time is empty"),
    "future": (GOOD + "1,2,3,2200-01-01\n", "line 30: the time is more than a day in the future"),
    "few fields": (GOOD + "1,2\n" + GOOD, "line 30: too few fields"),
    "many fields": (GOOD + f"1,2,3,5,{JANUARY}\n", "line 30: too many fields"),
    "after lines in quotes": (FORMS["extra columns"] + "x,y\n", "line 58: too few fields"),
    "open quote": ('user,item,note\n1,2,"good\n3,4,fine\n5,6,"bad\n', "line 2: a quote is never closed"),
    "JSON": (json_lines(ROWS) + '{"userId": 1,\n', "line 29: the line is not a JSON object"),
    "JSON array": (json.dumps([{"user": 1, "item": 2}]), "expected JSON Lines"),
    "encoding": (
        (GOOD + "é,1,1,1\n").encode("cp1252"),
        "line 30: the file is not UTF-8 text: if it is text, give its --encoding",
    ),
    "UTF-16": (GOOD.encode("utf-16-le"), "--encoding"),
    "cut short.gz": (gzip.compress(GOOD.encode())[:-20], "damaged or cut short"),
    "cut Parquet": (parquet()[:-20], "damaged or cut short"),
    "long id": (GOOD + "x" * 1025 + f",1,1,{JANUARY}\n", "line 30: an id is longer than the limit"),
    "long line": (GOOD + "x" * 3_000_000, "line 30: a line is longer than the limit"),
    "empty": ("", "holds no ratings"),
    "only a header": (text([]), "holds no ratings"),
    "nobody": ("user,item\n,1\n,2\n", "2 have no user or item"),
    "one column": ("1\n2\n3\n", "expected user and item fields"),
    "two users": ("user_id,customer_id,item\n1,2,3\n", "choose with --user-column"),
    "two values": ("user,item,rating,quantity\n1,2,3,4\n", "choose with --rating-column"),
    "two numbers": ("1,2,3,5\n2,3,4,5\n", "choose with --rating-column"),
    "unknown names": (text(header=("wer", "was", "Note", "wann")), "name it with --user-column"),
    "unknown value": ("user,item,hours\n1,2,3\n", "--rating-column 'hours'"),
    "day or month": ("user,item,date\n1,2,01/02/2026\n1,3,03/02/2026\n", "give --time-format"),
    "thousands": ("user;item;rating\n1;2;1,234\n", "give --decimal"),
    "thousands by point": ("user;item;plays\n1;2;17\n1;3;1.000\n", "line 3: the mark in the value '1.000'"),
    "late thousands": ("user\titem\tplays\n" + "1\t2\t17\n" * 20000 + "1\t3\t1.000\n", "give --decimal"),
    "stray truth": (GOOD + f"1,2,true,{JANUARY}\n", "line 30: the value 'true' is not"),
    "unknown truth": ("user,item,kept\n1,2,yes\n1,3,no\n", "--rating-column 'kept'"),
    "time spent": ("user,item,time\n1,2,35\n1,3,410.5\n", "--rating-column 'time' if it is time spent"),
    "pandas' header or data": (text([(u, i, int(v)) for u, i, v, _ in ROWS], header=range(3)), "--header true or"),
    "words above codes": (text([(f"k{u}", f"a{i}") for u, i, *_ in ROWS], header=("Kunde", "Ware")), "--user-column"),
    "a name is no item": ("user_id,name,course_id,rating\n1,Ann,10,5\n", "name it with --item-column"),
    "counts from pandas": ("user,item,0\n1,2,3\n", "Give --rating-column 3,"),
    "footer": ("1\t2\n1\t3\n2\t2\n(3 rows)\n", "line 4: too few fields"),
    "date and clock first": ("".join(f"2026-01-01 10:0{k}:00 1 {k}\n" for k in range(5)), "column 2 looks like times"),
    "epoch first": (text([(t, u, i) for u, i, _, t in sorted(ROWS, key=lambda r: r[3])], header=None), "like times"),
    "late key": (LATE_KEY, "line 5001: is 'user_rating', which the first lines lack, the value?"),
    "delimiter": ("a|b,c\nd|e,f\n", "choose with --delimiter"),
}


@pytest.mark.parametrize("name", REFUSED)
def test_bad_input_is_refused_with_its_cause(tmp_path, name):
    content, message = REFUSED[name]
    assert message in read(tmp_path, content, name=name, ok=False).err
    assert not (tmp_path / "store/runs").exists()


def test_some_bad_rows_can_be_set_aside(tmp_path, engine):
    lines = text(ROWS * 40).splitlines(keepends=True)
    for number, line in {
        5: f"1,2,=cmd(),{JANUARY}\n",
        700: "=1+1\n",
        900: f",2,3,{JANUARY}\n",
        1100: "1,2,3,x\n",
    }.items():
        lines.insert(number - 1, line)
    flags = ["--memory", "64KB", *engine]
    assert "line 1100: the time 'x'" in read(tmp_path, "".join(lines), *flags, "--max-bad-rows", 2, ok=False).err
    assert "1 have no user or item; 3 are malformed" in read(tmp_path, "".join(lines), *flags, "--max-bad-rows", 3).err
    rejected = [
        line.split(",", 2)[1:] for line in (tmp_path / "store/latest/rejected.csv").read_text().splitlines()[1:]
    ]
    assert [line for line, _ in rejected] == ["5", "700", "1100"] and rejected[1][1].endswith(",'=1+1")
    assert events(tmp_path / "store") == sorted(ROWS * 40)


@settings(max_examples=250)
@given(
    form=st.sampled_from([name for name, content in FORMS.items() if not isinstance(content, tuple)]),
    edits=st.lists(
        st.tuples(
            st.integers(0, 900),
            st.integers(0, 30),
            st.binary(max_size=4) | st.text('",;:\t\r\n -.0e{}[]/', max_size=6).map(str.encode),
        ),
        min_size=1,
        max_size=4,
    ),
    flags=st.sampled_from(
        [(), ("--max-bad-rows", 5), ("--memory", "2KB", "--max-bad-rows", 5), ("--profile", "mahout")]
    ),
)
def test_damaged_text_gives_a_result_or_a_message(tmp_path_factory, form, edits, flags):
    content = bytearray(FORMS[form] if isinstance(FORMS[form], bytes) else FORMS[form].encode())
    for at, length, replacement in edits:
        content[at : at + length] = replacement
    folder = tmp_path_factory.mktemp("damaged")
    ran = read(folder, bytes(content), *flags, "--end-phase", 0, name=form, ok=None)  # a traceback would be raised
    assert "Used " in ran.err if ran.code == 0 else ran.err.splitlines()[-1].startswith(("itemcf: ", "Mend it"))


@pytest.mark.parametrize(
    ("path", "counters"),
    [
        ("movietweetings/ratings.dat", {"numUsers": 16554, "numItems": 10506}),
        ("ml-latest-small/ratings.csv", {"numUsers": 671, "numItems": 9066}),
        ("lastfm/user_artists.dat", {"numUsers": 1892, "numItems": 17632}),
        ("filmtrust", {"numUsers": 1508, "numItems": 2071, "ROWS_USED": 35497, "RATINGS": 35494}),
        ("online-retail", {"numUsers": 4372, "ROWS_WITHOUT_ID": 135080, "ROWS_READ": 541909}),
    ],
)
def test_public_sets_run_as_published_on_spark_and_embedded(data, spark, tmp_path, path, counters):
    for name in ("embedded", "spark"):
        itemcf("run", data / path, "-o", tmp_path / name, "--engine", name)
        assert counters.items() <= manifest(tmp_path / name)["counters"].items()
    assert_same(table(tmp_path / "spark"), table(tmp_path / "embedded"))
