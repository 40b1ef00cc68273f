import csv
import io
import re

import pytest

import stepscope as ss
from support import ROOT, command, rows, strict_json

DOCUMENTED = re.findall(r"```sql\n(.*?)```", (ROOT / "docs" / "export.md").read_text(), re.DOTALL)


@pytest.mark.parametrize("name", ["steps", "scopes", "metrics", "events", "samples"])
def test_sql_sees_each_table_whole(everything, name):
    run = ss.open(everything)
    found, expected = run.sql(f"select * from {name}"), getattr(run, name)()
    assert sorted(map(repr, found.to_pylist())) == sorted(map(repr, expected.to_pylist()))


def test_a_self_join_with_filters(everything):
    sql = (
        "select distinct p.name from scopes c join scopes p on c.parent_id = p.id"
        " where c.name = 'attention'"
    )
    run = ss.open(everything)
    assert rows(run.sql(sql), "name") == ["forward"]
    assert rows(
        run.sql("select rank, step from steps", steps="train:3", ranks=1), "rank", "step"
    ) == [(1, 3)]


@pytest.mark.parametrize("sql", DOCUMENTED, ids=lambda sql: sql.splitlines()[0][3:])
def test_the_documented_queries_find_something(everything, sql):
    assert ss.open(everything).sql(sql).num_rows > 0


def test_the_three_outputs(everything):
    sql = (
        "select name, value, sum(step) over () total, [step] list from metrics"
        " where rank = 0 and (name = '=1+1' or isnan(value) or name like '\"q%') order by 1"
    )
    odd = '"q" \\ \n\0\x1b'
    assert strict_json(command("query", everything, sql, "--json").stdout) == [
        {"name": odd, "value": 7, "total": 8, "list": [2]},
        {"name": "=1+1", "value": 7, "total": 8, "list": [2]},
        {"name": "loss", "value": "nan", "total": 8, "list": [4]},
    ]
    cells = list(
        csv.reader(io.StringIO(command("query", everything, sql, "--format", "csv").stdout))
    )
    assert cells[2:] == [["'=1+1", "7", "8", "[2]"], ["loss", "nan", "8", "[4]"]]
    result = command("query", everything, sql)
    assert result.stderr == ""
    assert result.stdout.splitlines() == [
        r"name              value  total  list",
        r'"q" \ \n\x00\x1b    7.0      8  [2]',
        r"=1+1                7.0      8  [2]",
        r"loss                nan      8  [4]",
    ]
    assert command("query", everything, "select 1 where false", "--json").stdout == "[]\n"


@pytest.mark.parametrize(
    ("sql", "cause"),
    [
        ("selct 1", "syntax error"),
        ("select nam from scopes", '"nam" not found'),
        ("select name::int from scopes", "Conversion Error"),
        (" ", "empty"),
    ],
)
def test_bad_sql_gets_one_line(everything, sql, cause):
    result = command("query", everything, sql)
    (line,) = result.stderr.splitlines()
    assert (result.returncode, result.stdout) == (2, "")
    assert cause in line
    with pytest.raises(ValueError, match=cause):
        ss.open(everything).sql(sql)


def test_without_duckdb_the_message_says_what_to_install(everything, programs):
    source = f"""
        sys.modules["duckdb"] = None
        from stepscope.cli import main
        sys.exit(main(["query", {str(everything)!r}, "select 1"]))
    """
    (line,) = programs.run(source, status=2).stderr.splitlines()
    assert "pip install duckdb" in line


def test_ctrl_c_stops_a_long_query(everything, programs):
    source = f"""
        import threading
        from stepscope.cli import main
        threading.Timer(2, os.kill, (os.getpid(), signal.SIGINT)).start()
        main(["query", {str(everything)!r}, "select sum(hash(range)) from range(1000000000000)"])
    """
    assert programs.run(source, status=-2).stderr == ""
