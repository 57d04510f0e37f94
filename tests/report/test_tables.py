"""The CSV tables, which programs read."""

from enginebench.analyse.summarise import summarise
from enginebench.report.files import write_summary
from tests.report.made_up import made_up


def test_a_csv_table_keeps_its_released_columns_where_nothing_fills_them(tmp_path):
    write_summary(summarise(made_up(tmp_path, {"a": 1, "b": 2})), tmp_path)

    def header(name):
        return (tmp_path / "tables" / name).read_text().partition("\n")[0]

    assert header("figures.csv") == (
        "variant,cell,tokens/s,TTFT ms,TTFT p99 ms,TPOT ms,ITL ms,E2E ms,goodput /s,on target %,"
        "highest load,TPOT p99 ms,E2E p99 ms,memory MiB,drafts accepted %,"
        "TTFT p95 ms,TPOT p95 ms,E2E p95 ms"
    )
    assert header("ranking.csv").endswith("weights GB,answers")
    assert "joules per token" in header("resources.csv")
    assert "p99" not in header("figures.md")
