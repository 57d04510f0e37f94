import pytest

from benchmarks.tuning import confirmed_among_equals, smooth, unrelated
from enginebench.search.halving import Halving, Score
from enginebench.study.sweeps import combinations


@pytest.mark.parametrize("settings", [16, 64])
def test_the_pick_is_near_the_best_for_a_part_of_a_grids_runs(settings):
    found = unrelated(500, settings)
    assert found.within_2_pct >= 85
    assert found.trials <= 0.6 * 4 * settings


@pytest.mark.parametrize("runs", [4, "auto"])
def test_among_equal_settings_a_gain_is_seldom_confirmed(runs):
    assert confirmed_among_equals(100, 16, runs) <= 5


def test_optuna_finds_a_good_setting_in_a_space_too_large_to_try():
    found = smooth(2)
    assert found.trials <= 150
    assert found.loss_pct < 8  # a setting taken at random loses a quarter


def searched(score, values, budget, before=()):
    asked = []

    def attempt(choice, number):
        asked.append((choice["x"], number))
        return score(choice["x"], number)

    pick = Halving(list(combinations({"x": values})), budget, 0, attempt).pick(before)
    return pick and pick["x"], asked


@pytest.mark.parametrize("budget", [2, 3, 7, 18, 1000])
def test_a_search_keeps_to_its_budget_and_asks_the_same_each_time(budget):
    pick, asked = searched(lambda x, _: Score(x), [*range(8)], budget)
    assert len(set(asked)) == len(asked) <= min(budget, 32)
    assert pick == max(x for x, _ in asked)
    assert searched(lambda x, _: Score(x), [*range(8)], budget) == (pick, asked)


def test_a_setting_that_misses_the_targets_is_picked_only_if_all_do():
    assert searched(lambda x, _: Score(x, 5 * (x > 2)), [*range(6)], 14)[0] == 2
    assert searched(lambda x, _: Score(x, 5 + x), [*range(6)], 14)[0] == 0


def test_a_setting_that_fails_is_not_tried_again_nor_picked():
    pick, asked = searched(
        lambda x, n: None if x == 3 or (x, n) == (2, 2) else Score(x), [*range(4)], 12
    )
    assert (pick, max(n for x, n in asked if x == 3), max(n for x, n in asked if x == 2)) == (
        1,
        1,
        2,
    )
    assert searched(lambda *_: None, [0, 1], 8)[0] is None


def test_a_large_space_begins_with_what_was_tried_before():
    pick, asked = searched(lambda x, _: Score(-abs(x - 41)), [*range(60)], 9, [{"x": 41}])
    assert (pick, asked[0]) == (41, (41, 1))
