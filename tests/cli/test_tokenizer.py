"""`measure` with a model whose tokenizer is not a tokenizer.json."""

import pytest

from tests.standins.server import serving


@pytest.fixture
def measure(cli, tmp_path):
    def run(file, flag="--tokenizer", status=0):
        (tmp_path / "model").mkdir()
        (tmp_path / "model" / file).write_text("IQ== 0\n")
        flags = ["--model", "m", flag, tmp_path / "model", "--input-tokens", 40]
        with serving() as server:
            words = "measure", "--url", server.url, *flags, "--output-tokens", 6, "--json"
            return cli(*words, status=status)

    return run


@pytest.mark.parametrize("file", ["tiktoken.model", "tokenizer.model", "qwen.tiktoken", "q8.gguf"])
def test_another_format_runs_on_the_servers_counts_with_a_note(measure, file):
    result = measure(file)
    assert result["input_tokens"] == 40 * result["requests"]["ok"]
    assert any(file in note and "server's own token counts" in note for note in result["notes"])


@pytest.mark.parametrize("file", ["notes.txt", "tokenizer.json"])
def test_a_folder_with_no_usable_tokenizer_is_refused(measure, file):
    assert "has no readable tokenizer.json. Name the" in measure(file, status=2)
