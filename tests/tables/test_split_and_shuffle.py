"""Dividing and ordering the rows of a table that is read in many pieces."""

from collections import Counter

import numpy as np
import pytest

SHARES = {"train": 0.8, "test": 0.2}


def patients(count):
    return "key,ward,y,x\n" + "".join(f"p{at // 4}-{at},w{at % 50},{'ab'[at % 10 == 0]},{at}\n" for at in range(count))


@pytest.fixture
def divided(read, project, small_blocks):
    small_blocks(4096)

    def divided(count, *stages, id="key", **split):
        train = read(patients(count), {"split": SHARES | split}, *stages, "fit-stats", id=id, target="y")
        test = project.table("test")
        assert sorted(train["x"] + test["x"]) == list(range(count))
        return train, test

    return divided


@pytest.mark.parametrize("id", ["key", None])
def test_no_row_moves_when_rows_are_added(divided, project, id):
    _, before = divided(500, id=id)
    train, after = divided(1000, id=id)
    assert [x for x in after["x"] if x < 500] == before["x"]
    assert 150 < len(after["x"]) < 250
    assert project.fitted("x")["mean"] == pytest.approx(np.mean(train["x"]))


def test_a_group_by_column_stays_together(divided):
    train, test = divided(1000, group="ward")
    assert not set(train["ward"]) & set(test["ward"])


@pytest.mark.parametrize("stratify", [False, True])
def test_a_group_by_pattern_stays_together(divided, stratify):
    train, test = divided(1000, group=r"^p\d+", stratify=stratify)
    assert not {x // 4 for x in train["x"]} & {x // 4 for x in test["x"]}
    assert not stratify or abs(test["y"].count("b") - 20) <= 1


def test_stratify_gives_exact_shares(divided):
    assert Counter(divided(1000, stratify=True)[1]["y"]) == {"a": 180, "b": 20}
    assert set(Counter(divided(1000, stratify="ward")[1]["ward"]).values()) == {4}


def test_shuffle_mixes_the_whole_split_and_keeps_rows_whole(divided):
    plain, _ = divided(1000)
    one, again, other = (divided(1000, {"shuffle": {"seed": seed}})[0] for seed in (1, 1, 2))
    assert one == again != other
    assert sorted(zip(one["x"], one["key"], strict=True)) == list(zip(plain["x"], plain["key"], strict=True))
    assert abs(np.corrcoef(one["x"], plain["x"])[0, 1]) < 0.15
