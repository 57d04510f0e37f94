import json
import string

import pytest
from hypothesis import given
from hypothesis import strategies as st

from enginebench.workloads.text import Passage, Tokenizer, Writer


@pytest.fixture(scope="module")
def letters(tmp_path_factory):
    """The hardest case for exact lengths: every letter is a token."""
    vocabulary = {letter: index for index, letter in enumerate(string.printable)}
    path = tmp_path_factory.mktemp("letters") / "tokenizer.json"
    model = {"type": "BPE", "vocab": vocabulary, "merges": []}
    layout = {"version": "1.0", "added_tokens": [], "pre_tokenizer": {"type": "Whitespace"}}
    path.write_text(json.dumps(layout | {"model": model}))
    return Writer(Tokenizer(path))


@given(tokens=st.integers(1, 600), number=st.integers(0, 10**6))
def test_text_has_the_exact_length_in_any_vocabulary(letters, tokens, number):
    assert letters.tokenizer.count(letters.write([Passage("s", number, tokens)])) == tokens


def test_passages_of_a_series_differ_in_their_first_word():
    writer = Writer(None)
    assert len({writer.write([Passage("s", n, 9)]).split()[0] for n in range(150)}) == 150
