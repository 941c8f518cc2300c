"""The members of a WebDataset key are the columns of one row."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from pictures import classes, dot, npy, png, tarred
from project import encoded, photo

MASK = np.tri(24, dtype="u1") * 3


def members(key, seed, mask="seg"):
    return {
        f"{key}.jpg": encoded(photo(seed, (24, 24)), "JPEG"),
        f"{key}.{mask}.png": encoded(MASK + seed),
        f"{key}.depth.png": png(photo(seed, (24, 24))[..., 0].astype("u2") * 200),
        f"{key}.cls": b"%d" % seed,
        f"{key}.txt": f"café {seed}".encode(),
        f"{key}.json": b'{"n": %d}' % seed,
        f"{key}.clip.npy": npy(np.array([seed, 0.5], "f4")),
    }


@pytest.mark.parametrize("mask", ["seg", "kartta"])
def test_every_member_is_a_column(project, mask):
    project.add("in/a-0.tar", tarred(members("k1", 1, mask)))
    project.add("in/a-1.tar", tarred(members("k2", 2, mask)))
    table = project.build("in", format="parquet").table()
    assert table.keys() == {"id", "image", "mask", "depth", "clip", "label", "txt", "json"}
    assert table["id"] == ["a-0.tar/k1.jpg", "a-1.tar/k2.jpg"] and table["label"] == [1, 2]
    assert (table["txt"], table["json"]) == (["café 1", "café 2"], ['{"n": 1}', '{"n": 2}'])
    assert table["clip"] == [[1, 0.5], [2, 0.5]]
    assert_array_equal(project.column("mask"), [MASK + 1, MASK + 2])
    assert_array_equal(project.column("depth")[1, 0], photo(2, (24, 24))[..., 0].astype("u2") * 200)
    assert "ignored" not in project.summary


def test_an_edited_caption_is_built_again(project):
    for caption in ("old", "new"):
        project.add("a.tar", tarred({"k.png": dot(1), "k.txt": caption.encode()}))
        assert project.build("a.tar").column("txt").tolist() == [caption]


def test_masks_chooses_a_member_and_drop_leaves_others_out(project):
    pictures = {"png": dot(9), "seg.png": dot(1), "gt.png": dot(2), "json": b"{}"}
    project.add("a.tar", tarred({f"{key}.{name}": content for key in "ab" for name, content in pictures.items()}))
    assert "masks: gt" in project.declare("a.tar").error()
    table = project.build({"path": "a.tar", "masks": "gt.png", "drop": ["seg", "json"]}, format="parquet").table()
    assert table == {"id": ["a.png", "b.png"], "image": [[9], [9]], "mask": [[2], [2]]}


def test_a_split_may_lack_a_member_but_a_key_may_not(project):
    train = {"a.png": dot(9), "a.seg.png": dot(1), "b.png": dot(8), "b.seg.png": dot(2)}
    project.add("in/Training-0.tar", tarred(train))
    project.add("in/test-0.tar", tarred({"c.png": dot(7)}))
    for path in ("in", {"train": "in/Training-0.tar", "test": "in/test-0.tar"}):
        project.build({"path": path}, format="parquet")
        assert (project.table()["mask"], project.table("test").keys()) == ([[1], [2]], {"id", "image"})
    project.add("in/Training-0.tar", tarred(train | {"d.png": dot(6)}))
    assert "d.png: has a mask that is not in the archive" in project.error()


def test_dots_in_a_plain_tar_are_part_of_the_names(project):
    names = ["cat.0.png", "cat.1.png", "dog.0.png", "dog.1.png"]
    project.add("a.tar", tarred({name: dot(level) for level, name in enumerate(names)}))
    assert classes(project.build("a.tar")) == {"train": dict.fromkeys(names)}
