"""A demand or a price that cannot give a recommendation is refused before anything runs."""

import pytest

from enginebench.errors import InputError
from enginebench.resolve.load import load_study
from enginebench.study.source import parse_source

STUDY = """\
model: Qwen/Qwen3-8B
variants:
  a: {engine: vllm, price_per_hour: 2}
  b: {engine: sglang, price_per_hour: 3}
workloads:
  plain: {input_tokens: 8, output_tokens: 8, rate: 1, requests: 9}
  chat: {input_tokens: 8, output_tokens: 8, slo: {ttft_ms: 9}, search: {over: rate, max: 9}}
demand: {rate: 100}
"""


def load(folder, *edits):
    text = STUDY
    for old, new in edits:
        text = text.replace(old, new)
    return load_study(parse_source(folder / "study.yaml", text))


@pytest.mark.parametrize(
    ("edits", "words"),
    [
        ([("{rate: 100}", "{rate: 1, workload: plain}")], ":8: demand: plain has no latency"),
        ([("{rate: 100}", "{rate: 1, workload: chta}")], 'Did you mean "chat"'),
        ([("{rate: 100}", "{concurrency: 5}")], "chat is not measured by concurrency"),
        ([("{rate: 100}", "{workload: chat}")], "give either rate"),
        ([("rate: 100", "rate: -1")], "demand.rate"),
        ([("hour: 3", "hour: -3")], ':4: variants.b.price_per_hour: "-3" is out of range'),
        ([("hour: 2", "hour: $2"), ("hour: 3", "hour: 3 EUR")], "in EUR, but the price of a is"),
        ([("hour: 3", "hour: €3"), ("demand", "report: {currency: usd}\ndemand")], "is in USD"),
    ],
)
def test_the_error_names_the_key_and_the_fix(tmp_path, edits, words):
    with pytest.raises(InputError) as caught:
        load(tmp_path, *edits)
    assert words in str(caught.value)
    assert len(str(caught.value).splitlines()) == 1


@pytest.mark.parametrize("price", ["€2.50", "2.5 EUR", "eur 2.5", "2.50€"])
def test_a_price_may_name_its_currency(tmp_path, price):
    study = load(tmp_path, ("hour: 2", f"hour: {price}"))
    assert (study.variants["a"].price_per_hour, study.report.currency) == (2.5, "EUR")
