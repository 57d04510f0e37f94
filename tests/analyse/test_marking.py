"""One answer, as models write them, against what is expected."""

import pytest

from enginebench.analyse.quality.marking import mark

METALS = "Which of these is a metal?\n\nA. Neon\nB. Iron\nC. Salt\nD. Iron oxide"
CRATES = "A crate holds 12 jars. How many jars are in 3 crates?"


@pytest.mark.parametrize("prompt", [METALS, ""])
@pytest.mark.parametrize("marking", ["auto", "contained"])
@pytest.mark.parametrize(
    "answer",
    [
        "The answer is B, because a car moves.",
        "B",
        "b.",
        "(B)",
        "**B**",
        "B. Iron",
        "b) iron",
        "B - a metal",
        "B\n\nA metal conducts.",
        "A metal conducts, so the answer is (B).",
        "**Answer:** B",
        "### Final Answer\n\nB",
        "The correct answer is:\n\n**B. Iron**",
        "The correct option is option B",
        "The answer is b.",
        '{"answer": "B"}',
        r"So $\boxed{\text{B}}$",
        r"The answer is \( \boxed{\textbf{(B)}} \).",
        "<answer>B</answer>",
        "A is a gas. B is correct.",
        "I think it is B.",
        "I would choose B.",
        "The answer is A. No, that is a gas. The answer is B.",
        "A. Neon is a gas.\nB. Iron is a metal.\nC. Salt is a salt.\nAnswer: B",
        "答案是B。",
        "Die Antwort ist B.",
        "La respuesta correcta es la B.",
        "<think>The answer is A.</think>B",
    ],
)
def test_only_the_stated_choice_counts(answer, marking, prompt):
    marks = [mark(answer, [letter], marking, prompt=prompt) for letter in "ABC"]
    assert marks == ["wrong", "right", "wrong"]


@pytest.mark.parametrize(
    ("answer", "letter"),
    [
        ("Iron is a metal.", "B"),
        ("The answer is iron oxide.", "D"),
        ("The answer is a gas, neon.", "A"),
        ("The answer is A because it glows.", "A"),
    ],
)
def test_a_choice_may_be_named_by_its_words(answer, letter):
    assert [one for one in "ABCD" if mark(answer, [one], "auto", prompt=METALS) == "right"] == [
        letter
    ]


def test_a_letter_answers_a_question_that_expects_the_choices_words():
    assert [mark(letter, ["Iron"], "auto", prompt=METALS) for letter in "BD"] == ["right", "wrong"]


@pytest.mark.parametrize(
    "answer",
    [
        "",
        "A metal is a thing that conducts.",
        "I am not sure.",
        "The answer is A or B.",
        "A, B and C",
        "The correct answer would be A: neon or B as well.",
        "The answer is not A.",
        "A. Neon\nB. Iron\nC. Salt",
        "A: incorrect.",
        "It is not iron.",
        "Neon and iron are elements.",
        "The answer is F.",
        "Vitamin C helps.",
    ],
)
def test_an_answer_without_one_clear_choice_is_unread(answer):
    assert {mark(answer, [letter], "auto", prompt=METALS) for letter in "ABCD"} == {"unread"}


@pytest.mark.parametrize(
    ("answer", "value", "misread"),
    [
        (r"\boxed{9{,}500}", "9500", "500"),
        (r"$\boxed{\$9,\!500}$, for 2 things", "9,500", "2"),
        (r"It is 9\,500 \text{ dollars}", "9500", "500"),
        ("9\N{NARROW NO-BREAK SPACE}500 €", "9500", "500"),
        ("CHF 9'500.50", "9500.5", "500.5"),
        ("1.234,5 kg", "1234.5", "5"),
        ("1.234.567", "1234567", "567"),
        ("₹1,00,000", "100000", "0"),
        ("2,5 Liter", "2.5", "5"),
        ("2.50", "2,5", "25"),
        ("0,125", "0.125", "125"),
        ("24 m²", "24", "2"),
        ("24 m^2", "24", "2"),
        (r"\(24 \, \text{cm}^{3}\)", "24", "3"),
        ("9.8 m s⁻²", "9.8", "-2"),
        ("44 g of CO₂", "44", "2"),
        (r"\boxed{90^\circ}", "90", "9"),
        (r"\boxed{\dfrac{3}{4}}", "0.75", "4"),
        ("It is 3/4.", r"\frac{3}{4}", "4"),
        ("2½ cups", "2.5", "2"),
        (r"1.5 \times 10^{3}", "1500", "3"),
        ("1.5e-3", "0.0015", "-3"),
        ("$2.5 million", "2500000", "25"),
        ("-$5", "-5", "5"),
        ("It is 25%.", "25", "2"),
        ("The answer is **36**. That took 2 steps.", "36", "2"),
        ("The answer is 36 because 3 crates hold 12 each.", "36", "12"),
        ("36 jars (3 x 12)", "36", "12"),
        ("12 * 3 = 36\n#### 36\nI hope that 1 line helps.", "36", "1"),
        ("#### 1. Count\nThere are 36.", "36", "1"),
        ("答案是36个。", "36", "3"),
    ],
)
def test_a_number_is_read_as_it_was_meant(answer, value, misread):
    assert (mark(answer, [value], "auto"), mark(answer, [misread], "number")) == ("right", "wrong")


def test_a_number_that_the_question_gave_is_not_taken_for_the_result():
    answer = "There are 36 jars in 3 crates."
    assert mark(answer, ["36"], "auto", prompt=CRATES) == "right"
    assert mark(answer, ["37"], "auto", prompt=CRATES) == "wrong"


@pytest.mark.parametrize(
    ("answer", "expected"),
    [
        ("9.500", "9500"),
        ("1,234", "1.234"),
        ("It is 36 or 37.", "37"),
        ("It is 42, not 7", "7"),
        ("Thirty-six", "36"),
        ("To add them:\n\n1. Add both sides.", "1"),
        ("36 jars fill 4 shelves.", "36"),
        (r"\boxed{3\sqrt{2}}", "2"),
        ("2^5", "2"),
        ("It is 12 * 3", "3"),
        ("At 3:30", "30"),
        (r"\boxed{1+x}", "x+1"),
        ("Rome is large. The answer is Oslo.", "Rome"),
    ],
)
def test_an_answer_that_can_be_read_in_two_ways_is_unread(answer, expected):
    assert mark(answer, [expected], "auto") == "unread"


@pytest.mark.parametrize(
    ("answer", "expected", "result"),
    [
        ("Let me try 9500", "9500", "unread"),
        ("First 12. Then 36.", "36", "unread"),
        ("The answer is 95", "95", "unread"),
        ("The answer is 95. To see why,", "95", "right"),
        ("95\n\nQuestion: what is 3", "95", "right"),
        ("B. Iron is a", "B", "right"),
        ("Neon is a gas, and", "A", "unread"),
        ("The capital of", "Rome", "unread"),
    ],
)
def test_an_answer_that_was_cut_off_counts_only_if_it_was_stated(answer, expected, result):
    prompt = METALS if expected in "AB" else ""
    assert mark(answer, [expected], "auto", prompt=prompt, is_cut_off=True) == result


@pytest.mark.parametrize(
    ("opening", "closing"),
    [
        ("<thinking>", "</thinking>"),
        ("<THINK>", "</THINK>"),
        ("", "</think>"),
        ("<reasoning>", "</reasoning>"),
        ("[THINK]", "[/THINK]"),
        ("<seed:think>", "</seed:think>"),
        ("◁think▷", "◁/think▷"),
        ("<|channel|>analysis<|message|>", "<|end|><|start|>assistant<|channel|>final<|message|>"),
    ],
)
def test_reasoning_is_not_marked(opening, closing):
    answer = f"{opening}Maybe Rome.{closing}Oslo"
    assert (mark(answer, ["Rome"], "auto"), mark(answer, ["Oslo"], "exact")) == ("wrong", "right")
    assert mark(f"{opening or '<think>'}Rome", ["Rome"], "auto") == "unread"


@pytest.mark.parametrize(
    ("answer", "expected", "marking", "result"),
    [
        ("**Rome**", "Rome", "exact", "right"),
        ("It is New *York*.", "New York", "auto", "right"),
        ("It is Oslo, not Rome.", "Rome", "auto", "wrong"),
        ("The answer is St. Louis.", "St. Louis", "auto", "right"),
        (r"Rome? \boxed{\text{Oslo}}", "Rome", "auto", "wrong"),
        (r"\boxed{3 \sqrt{2}}", r"3\sqrt{2}", "auto", "right"),
        ("Its symbol is O.", "O", "auto", "right"),
    ],
)
def test_text_is_marked_without_its_markup(answer, expected, marking, result):
    assert mark(answer, [expected], marking) == result
