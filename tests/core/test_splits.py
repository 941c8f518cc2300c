from collections import Counter

import numpy as np
import pytest
from project import STANDARDIZE, encoded, series

from zeromean.run import shuffle

SHARES = {"train": 0.7, "validation": 0.1, "test": 0.2}


def assignment(project, load, rows, **options):
    project.add("in.csv", "key,x\n" + "".join(f"{key},{x}\n" for key, x in rows))
    project.build(load, {"split": SHARES | options})
    return {key: split for split in SHARES for key in project.column("key", split).tolist()}


@pytest.mark.parametrize("load", [{"path": "in.csv", "id": "key"}, {"path": "in.csv"}], ids=["by-id", "by-cells"])
def test_no_row_moves_when_data_is_added(project, load):
    rows = [(f"k{at}", at) for at in range(3000)]
    before = assignment(project, load, rows)
    assert [Counter(before.values())[name] / 3000 for name in SHARES] == pytest.approx(list(SHARES.values()), abs=0.03)
    assert before.items() < assignment(project, load, [("new", 0.5), *rows[::-1]]).items()
    assert before != assignment(project, load, rows, seed=1)


def test_split_divides_only_train(project):
    project.add("a.csv", series(range(100)))
    project.add("b.csv", series(range(100, 110)))
    load = {"path": {"train": "a.csv", "test": "b.csv"}}
    project.build(load, {"split": {"train": 0.8, "validation": 0.2}})
    assert project.column("x", "test").tolist() == list(range(100, 110))
    assert sorted([*project.column("x"), *project.column("x", "validation")]) == list(range(100))
    assert "load already gives 'test'" in project.declare(load, {"split": SHARES}).error()


def test_a_split_after_the_fit_leaks_nothing(project):
    project.add("in.csv", series(range(200)))
    project.build("in.csv", *STANDARDIZE, {"split": SHARES})
    assert project.fitted("x")["count"] == len(project.column("x")) < 200


def test_a_shuffle_larger_than_memory_mixes_all_rows(project, monkeypatch):
    monkeypatch.setattr(shuffle, "_PILE_BYTES", 4000)
    monkeypatch.setattr(shuffle, "_MOST_PILES", 3)
    for at in range(20):
        project.add(f"in/{at:02}.csv", series(range(at * 250, at * 250 + 250)))
    order = project.build("in", "shuffle").column("x")
    assert sorted(order) == list(range(5000))
    assert abs(np.corrcoef(order, range(5000))[0, 1]) < 0.05
    assert abs(np.corrcoef(order[1:], order[:-1])[0, 1]) < 0.05


def test_many_small_classes_share_out_their_spare_rows_evenly(project):
    project.add("in.csv", "x,y\n" + "".join(f"{at},{at // 5}\n" for at in range(2000)))
    project.build({"path": "in.csv", "target": "y"}, {"split": SHARES | {"stratify": True}})
    assert [len(project.column("x", split)) for split in SHARES] == [1400, 200, 400]


@pytest.mark.parametrize(("train", "test"), [("in", "in/b.csv"), ("in/*.csv", "in/b*.csv")])
def test_a_held_out_file_within_the_path_of_train_is_not_fitted(project, train, test):
    project.add("in/a.csv", "x\n0\n2\n")
    project.add("in/b.csv", "x\n1000\n")
    project.build({"path": {"train": train, "test": test}}, *STANDARDIZE)
    assert project.column("x", "test").tolist() == [999]


def test_a_held_out_folder_within_that_of_train_is_not_fitted(project):
    project.add("in/a.png", encoded([[10]]))
    project.add("in/later/b.png", encoded([[200]]))
    assert project.build({"path": {"train": "in", "test": "in/later"}}, "fit-stats").fitted("image")["max"] == [10]


@pytest.mark.parametrize("groups", [2, 3, 5])
def test_classes_of_a_few_groups_still_give_every_split_its_share(project, groups):
    rows = (f"{label},{label}-{group},1\n" for label in range(50) for group in range(groups) for _ in range(2))
    project.add("in.csv", "y,g,x\n" + "".join(rows))
    split = {"train": 0.8, "validation": 0.1, "test": 0.1, "group": "g", "stratify": True}
    project.build({"path": "in.csv", "target": "y"}, {"split": split})
    held = {name: project.column("g", name).tolist() for name in ("train", "validation", "test")}
    assert list(map(len, held.values())) == [80 * groups, 10 * groups, 10 * groups]
    assert sum(len(set(own)) for own in held.values()) == 50 * groups
    assert len(set(project.column("y"))) == 50


def test_a_tile_after_a_value_stage_moves_no_image_to_another_split(project):
    for at in range(20):
        project.add(f"in/{'ab'[at % 2]}/{at:02}.png", encoded([[at]]))
    split = {"split": {"train": 0.5, "test": 0.5, "stratify": True}}
    whole = project.build("in", split, "to-unit-range").column("id", "test").tolist()
    tiled = project.build("in", split, "to-unit-range", {"tile": {"size": 1}}).column("id", "test").tolist()
    assert [name.partition("#")[0] for name in tiled] == whole


def test_a_share_may_have_a_name_like_that_of_an_option(project):
    project.add("in.csv", series(range(50)))
    assert len(project.build("in.csv", {"split": {"train": 0.5, "fold1": 0.5}}).column("x", "fold1")) > 10


@pytest.mark.parametrize("stratify", [False, True])
def test_copies_of_a_picture_join_the_first_and_no_other_moves(project, stratify):
    def splits():
        project.build("in", {"split": {"train": 0.5, "test": 0.5, "stratify": stratify}})
        return {id: name for name in ("train", "test") for id in project.column("id", name).tolist()}

    for level in range(60):
        project.add(f"in/{'ab'[level % 2]}/{level:02}.png", encoded([[level]]))
    distinct = splits()
    for level in range(40, 60):
        project.add(f"in/{'ab'[level % 2]}/{level:02}.png", encoded([[level - 40]]))
    copied = splits()
    assert copied != distinct
    assert copied == {id: distinct[f"{id[:2]}{int(id[2:4]) % 40:02}.png"] for id in distinct}


def test_a_copy_ties_its_groups_together_unless_it_is_a_placeholder(project):
    for patient in range(24):
        levels = {"own": patient + 1, "shared": 100 + patient // 3, "blank": 0}
        for name, level in levels.items():
            project.add(f"in/p{patient:02}-{name}.png", encoded([[level]]))
    project.build("in", {"split": {"train": 0.5, "test": 0.5, "group": r"p\d+"}})
    train, test = (set(project.column("image", name).ravel().tolist()) for name in ("train", "test"))
    assert train & test == {0}
    assert not {id[:3] for id in project.column("id")} & {id[:3] for id in project.column("id", "test")}
