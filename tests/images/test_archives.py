import bz2
import gzip
import io
import lzma
import struct
import tarfile
import zipfile
import zlib

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from pictures import add_all, classes, dot, images, tarred, zipped
from project import PIXELS, SMALL, encoded, photo

from zeromean.readers.archives.indexing import Archive, index
from zeromean.readers.trees import Tree

PHOTOS = {f"{'ba'[at % 2]}/{at}.jpg": encoded(photo(at), "JPEG") for at in range(6)}
ARCHIVES = {
    "zip": zipped(PHOTOS),
    "ZIP": b"a program that unpacks it" + zipped(PHOTOS, zipfile.ZIP_STORED),
    "tar": tarred({f"./{name}": content for name, content in PHOTOS.items()}),
    "tar.gz": gzip.compress(tarred(PHOTOS)),
    "tgz": gzip.compress(tarred(PHOTOS)),
    "tar.bz2": bz2.compress(tarred(PHOTOS)),
    "tar.xz": lzma.compress(tarred(PHOTOS), preset=0),
    "in-fact-a-tar.tgz": tarred(PHOTOS),
    "in-fact-a-tgz.tar": gzip.compress(tarred(PHOTOS)),
    "download": zipped(PHOTOS),
    "tar.zst": pa.compress(tarred(PHOTOS), "zstd", asbytes=True),
}


def unpacked(path):
    members = index(Archive(str(path.parent), path.name, f"{path}.spool"))
    return dict(zip(members, Tree(str(path.parent), members).read_each(list(members)), strict=True))


@pytest.mark.parametrize("suffix", ARCHIVES)
def test_an_archive_equals_its_folder(project, suffix):
    add_all(project, PHOTOS).build("in", *SMALL, *PIXELS)
    expected = classes(project), images(project)
    project.add(f"all.{suffix}", ARCHIVES[suffix])
    assert classes(project.build(f"all.{suffix}", *SMALL, *PIXELS)) == expected[0]
    assert_array_equal(images(project), expected[1])


@pytest.mark.parametrize("suffix", ARCHIVES)
def test_a_cut_archive_is_refused(project, suffix):
    project.add(f"all.{suffix}", ARCHIVES[suffix][: len(ARCHIVES[suffix]) // 2])
    message = project.declare(f"all.{suffix}").error()
    assert message.startswith(f"all.{suffix}: is damaged or cut short (")
    assert message.endswith(").\n  Make or download it again.")


def test_a_zip_from_a_mac(project):
    members = {"Fotos/": b"", "Fotos/.DS_Store": b"x", "Fotos/cafe##/1.png": dot(1), "Fotos/tea/2.png": dot(2)}
    members |= {"__MACOSX/Fotos/tea/._2.png": b"\0\5\26\7"}
    project.add("Fotos.zip", zipped(members).replace(b"##", "\u0301".encode()))  # decomposed, with no UTF-8 flag
    assert classes(project.build("Fotos.zip")) == {"train": {"Fotos/café/1.png": "café", "Fotos/tea/2.png": "tea"}}


def test_a_zip_whose_offsets_wrap_at_four_gigabytes(tmp_path):
    entries = b""
    with open(tmp_path / "a.zip", "wb") as file:  # the gaps take no room
        for offset, name, content in [(0, b"a", b"1"), (3 << 30, b"b", b"2"), (5 << 30, b"c", b"3")]:
            sizes = struct.pack("<IIIH", zlib.crc32(content), 1, 1, 1)
            file.seek(offset)
            file.write(b"PK\3\4" + bytes(10) + sizes + bytes(2) + name + content)
            entries += b"PK\1\2" + bytes(12) + sizes + bytes(12) + struct.pack("<I", offset % 2**32) + name
        file.write(entries + struct.pack("<4s4xHHII2x", b"PK\5\6", 3, 3, len(entries), file.tell() % 2**32))
    assert unpacked(tmp_path / "a.zip") == {"a": b"1", "b": b"2", "c": b"3"}


def test_zip64_with_a_comment(project, monkeypatch):
    monkeypatch.setattr(zipfile, "ZIP64_LIMIT", 100)
    with zipfile.ZipFile(path := project.add("a.zip", zipped(PHOTOS)), "a") as archive:
        archive.comment = b"a comment"
    assert b"PK\6\6" in path.read_bytes()
    assert unpacked(path) == PHOTOS


NAMES = st.lists(st.text("aé中 =", min_size=1, max_size=30), min_size=1, max_size=5).map("/".join)


@given(st.dictionaries(NAMES, st.binary(max_size=600), max_size=4))
def test_members_are_those_that_pythons_writers_put_in(tmp_path, members):
    for name, data in [
        ("a.zip", zipped(members)),
        ("pax.tar", tarred(members)),
        ("gnu.tar.gz", gzip.compress(tarred(members, tarfile.GNU_FORMAT))),
    ]:
        (tmp_path / name).write_bytes(data)
        assert unpacked(tmp_path / name) == members


def test_a_long_ustar_name_and_a_hard_link(project):
    name = "folder/" * 20 + "a.png"
    link = tarfile.TarInfo("copy.png")
    link.type, link.linkname = tarfile.LNKTYPE, name
    with tarfile.open(path := project.add("a.tar", tarred({name: b"1"}, tarfile.USTAR_FORMAT)), "a") as archive:
        archive.addfile(link, io.BytesIO())
    assert unpacked(path) == {name: b"1", "copy.png": b"1"}


def tar_of_links(path, files, links):
    with tarfile.open(path, "w:" + path.suffix.removeprefix(".").replace("tar", "")) as archive:
        for name, target in links.items():
            link = tarfile.TarInfo(name)
            link.type, link.linkname = tarfile.SYMTYPE, target
            archive.addfile(link)
        for name, content in files.items():
            info = tarfile.TarInfo(name)
            info.size = len(content)
            archive.addfile(info, io.BytesIO(content))
    return path


@pytest.mark.parametrize("name", ["a.tar", "a.tar.gz"])
def test_symbolic_links_lead_to_members(tmp_path, name):
    links = {"./train/a.png": "../all/1.png", "b.png": "train/a.png", "val": "all", "all/up": ".."}
    path = tar_of_links(tmp_path / name, {"./all/1.png": b"1", "all0": b"0"}, links)
    assert unpacked(path) == {"all0": b"0"} | dict.fromkeys(["all/1.png", "train/a.png", "b.png", "val/1.png"], b"1")


def test_a_link_is_never_followed_out_of_the_archive(project):
    tar_of_links(project.root / "a.tar", {"1.png": dot(1)}, {"2.png": str(project.add("outside.png", dot(2)))})
    assert "outside.png', which is not in the archive." in project.declare("a.tar").error()


def test_a_sparse_member_gets_its_zeros_back(project):
    info = tarfile.TarInfo("a.bin")
    info.size, info.pax_headers = 4, {"GNU.sparse.size": "12", "GNU.sparse.map": "2,1,6,3"}
    with tarfile.open(project.root / "a.tar", "w") as archive:
        archive.addfile(info, io.BytesIO(b"abcd"))
    assert unpacked(project.root / "a.tar") == {"a.bin": b"\0\0a\0\0\0bcd\0\0\0"}


def test_names_that_the_local_code_page_cannot_spell_stay_apart(project):
    with zipfile.ZipFile(project.root / "a.zip", "w") as archive:
        for number, name in enumerate("猫犬"):
            info = zipfile.ZipInfo(f"_/{number}.png")
            field = struct.pack("<BI", 1, zlib.crc32(info.filename.encode())) + f"{name}/{number}.png".encode()
            info.extra = struct.pack("<HH", 0x7075, len(field)) + field
            archive.writestr(info, dot(number))
    assert classes(project.build("a.zip")) == {"train": {"猫/0.png": "猫", "犬/1.png": "犬"}}


def test_webdataset_shards(project):
    for shard, keys in {"train-000": [3, 0], "train-001": [11], "val-000": [3], "val-002": [4]}.items():
        members = [[(f"k{key}.png", dot(key)), (f"k{key}.cls", b"%d\n" % key), (f"k{key}.json", b"{}")] for key in keys]
        project.add(f"in/{shard}.tar", tarred([member for sample in members for member in sample]))
    assert classes(project.build("in/*-{000..001}.tar")) == {
        "train": {"train-000.tar/k0.png": 0, "train-000.tar/k3.png": 3, "train-001.tar/k11.png": 11},
        "val": {"val-000.tar/k3.png": 3},
    }


@pytest.mark.filterwarnings("ignore:Duplicate name")
@pytest.mark.parametrize(("name", "pack"), [("a.zip", zipped), ("a.tar", tarred)])
@pytest.mark.parametrize(
    ("second", "message"),
    [
        ("x/1.png", "two members are named 'x/1.png'.\n  Pack it again with one."),
        ("x\\.\\1.png", "two members are named 'x/1.png'.\n  Pack it again with one."),
        ("../1.png", "the member '../1.png' points outside the archive.\n  Pack it again."),
    ],
)
def test_bad_names(project, name, pack, second, message):
    project.add(name, pack([("x/1.png", dot(1)), (second, dot(2))]))
    assert project.declare(name).error() == f"{name}: {message}"
    assert not list(project.root.rglob("*.png"))


@pytest.mark.parametrize(("path", "id"), [("set/images", "1.png"), ("*/images/*.png", "set/images/1.png")])
def test_a_path_may_lead_into_an_archive(project, path, id):
    project.add("a.zip", zipped({"set/images/1.png": dot(1), "set/masks/1.png": dot(2), "set/preview.png": dot(3)}))
    project.build({"path": f"a.zip/{path}", "masks": "a.zip/set/masks/1.png"})
    assert [project.column(name).item() for name in ("id", "image", "mask")] == [id, 1, 2]
    assert project.declare("a.zip/none").error() == "a.zip/none: no file matches. Check the pattern."


def test_other_archives_are_named_as_such(project):
    project.add("a.rar", b"Rar!" + bytes(300))
    assert (
        project.declare("a.rar").error()
        == "a.rar: is a .rar archive, and only zip and tar are read.\n  Unpack it first."
    )


def test_a_bad_member_is_a_bad_file(project):
    project.add(
        "a.zip", zipped({"1.png": b"intact", "2.png": dot(1)}, zipfile.ZIP_STORED).replace(b"intact", b"broken")
    )
    assert project.declare("a.zip").error().startswith("a.zip/1.png: is damaged in its archive.\n  Make or download")
    project.add("a.zip", zipped({"1.png": dot(1)}, zipfile.ZIP_BZIP2))
    assert project.error().startswith("a.zip/1.png: is encrypted, or packed with a method other than deflate.")


def test_a_wiped_header_is_not_taken_for_the_end_of_a_tar(project):
    data = bytearray(tarred({f"{at}.png": dot(at) for at in range(3)}, tarfile.USTAR_FORMAT))
    data[1024:1536] = bytes(512)
    project.add("in.tar", bytes(data))
    assert "in.tar: is damaged or cut short (it goes on past its end marker" in project.declare("in.tar").error()


def test_a_folder_in_an_archive_may_have_brackets(project):
    project.add("in.zip", zipped({"set [1]/a.png": dot(1), "other/b.png": dot(2)}))
    assert project.build("in.zip/set [1]").column("id").tolist() == ["a.png"]
