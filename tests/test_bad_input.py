"""Input that is refused, and rows that are set aside."""

import gzip
import json

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.forms import FORMS, LATE_KEY, ROWS, events, json_lines, parquet, read, text
from tests.support import JANUARY


@pytest.mark.parametrize(
    "content",
    [
        '{"user":1,"item":1}\n{"page":"/"}\n{"user":2,"item":2}',
        '{"user":1,"item":1}\n{"user":NaN,"item":1}\n{"user":2,"item":2}',
        "1\t1\n\\N\t1\n2\t2",
    ],
)
def test_rows_without_ids_are_counted(tmp_path, content):
    assert "Used 2 of 3 rows; 1 have no user or item" in read(tmp_path, content, "--end-phase", 0).err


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
    "R's exponent": (GOOD + f"1e+05,1,1,{JANUARY}\n", "line 30: an id is in scientific notation"),
    "error cell": (GOOD + f"#REF!,1,1,{JANUARY}\n", "line 30: an id is a spreadsheet's error"),
    "wide digits": (GOOD + f"\uff11,1,1,{JANUARY}\n", "line 30: an id has full-width digits"),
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


@pytest.mark.parametrize("late_row", ["1,2,five,2026-03-01", "1,2,inf,2026-02-15", "1,2,3,2200-01-01"])
def test_a_bad_row_after_the_cut_off_does_not_fail_a_backfill(tmp_path, late_row):
    ran = read(tmp_path, f"{GOOD}{late_row}\n", "--as-of", "2026-02-15")
    assert "Used 28 of 29 rows; 1 are outside the run's dates" in ran.err
    assert "line 30" in read(tmp_path, f"{GOOD}1,2,five,2026-02-14\n", "--as-of", "2026-02-15", ok=False).err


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
    assert "Used " in ran.err if ran.code == 0 else "\nitemcf: " in f"\n{ran.err}"
