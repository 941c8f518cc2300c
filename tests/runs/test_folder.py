"""What happens to the files that are already at `write.path`."""

import os
import shutil
import subprocess

import pytest
from project import COMMAND, SMALL, STANDARDIZE, read_column, series


@pytest.fixture
def built(project):
    project.add("in.csv", series([1, 3, 5]))
    return project.build({"path": {"train": "in.csv", "test": "in.csv"}}, shard_size=1)


def test_no_old_part_remains(built):
    built.build("in.csv", format="parquet")
    assert sorted(built.digests()) == ["inputs.tsv", "manifest.json", "params.json", "train/part-00000.parquet"]
    assert not (built.out / "test").exists()


@pytest.mark.parametrize("name", ["thesis.txt", "manifest.json", ".git/config", "train/part-00000.npz"])
def test_a_folder_that_is_no_build_is_refused(project, name):
    project.add("in.csv", series([1]))
    mine = project.add(f"out/{name}", '{"mine": 1}')
    message = project.declare("in.csv").error()
    assert message.startswith(f"out: holds {name!r} and is not a zeromean build.\n  Nothing was changed.")
    assert mine.read_text() == '{"mine": 1}'


def test_the_users_own_files_outlive_a_rebuild(built):
    mine = [built.add(f"out/{name}", name) for name in ("notes.txt", "test/plot.png", "old/part-00000.npz")]
    (built.out / "link").symlink_to("old")
    (built.out / "empty").mkdir()
    built.build("in.csv", *STANDARDIZE)
    assert [path.read_text() for path in mine] == ["notes.txt", "test/plot.png", "old/part-00000.npz"]
    assert os.readlink(built.out / "link") == "old" and (built.out / "empty").is_dir()


def test_a_users_file_is_never_replaced_by_a_part(built):
    mine = built.add("out/train/part-00000.parquet", "mine")
    assert "zeromean did not write it" in built.declare("in.csv", format="parquet").error()
    assert mine.read_text() == "mine"


def test_a_link_to_another_disk_stays_a_link(project, tmp_path_factory):
    project.add("in.csv", series([1, 3]))
    project.out.symlink_to(tmp_path_factory.mktemp("disk"))
    project.build("in.csv").build("in.csv", *STANDARDIZE)
    assert project.out.is_symlink() and project.column("x").tolist() == [-1, 1]


def test_outputs_are_never_read_as_inputs(project):
    project.add("in/a.csv", series([1, 3]))
    project.build("in", format="parquet", path="in/first").build("in", format="parquet", path="in/second")
    assert "2 rows" in project.build("in", *STANDARDIZE, format="parquet", path="in/first").summary
    assert "Write somewhere else" in project.declare("in/first/train", path="in/first").error()


def test_a_pipeline_may_lie_among_its_images(project):
    project.add_photos(4, folder=".")
    assert project.build(".", *SMALL).build(".", *SMALL, "log1p").column("label").tolist() == [0, 0, 1, 1]


def test_a_damaged_manifest_costs_the_user_no_file(project):
    project.add("in.csv", "x\n1\n")
    project.build("in.csv")
    mine = project.add("out/new/part-00000.npz", "mine")
    project.add("out/manifest.json", (project.out / "manifest.json").read_bytes()[:80])
    project.run()
    project.add("out/manifest.json", '{"name": "zeromean"}')
    assert "is not a zeromean build" in project.error() and mine.read_text() == "mine"


def test_the_users_own_folder_stays_the_very_folder(built):
    folder = built.add("out/private/deep/keys.txt", "k").parent.parent
    folder.chmod(0o700)
    (built.out / "train").chmod(0o750)
    before = folder.stat()
    built.build("in.csv", *STANDARDIZE)
    after = folder.stat()
    assert (after.st_ino, after.st_mode, after.st_mtime_ns) == (before.st_ino, before.st_mode, before.st_mtime_ns)
    assert (folder / "deep/keys.txt").read_text() == "k"
    assert (built.out / "train").stat().st_mode & 0o777 == 0o750


@pytest.mark.parametrize("lost", [lambda size: b"", bytes])
def test_build_mends_what_a_power_cut_leaves(built, lost):
    before = built.digests()
    for path in built.root.rglob("*"):
        if path.is_file() and path.parent != built.root:
            path.write_bytes(lost(path.stat().st_size))
    built.run()
    assert built.digests() == before


def test_the_records_reach_the_disk_before_the_build_is_published(project, monkeypatch):
    forced = {}
    monkeypatch.setattr(os, "fsync", lambda file: forced.update({os.fstat(file).st_ino: project.out.exists()}))
    project.add("in.csv", series([1]))
    project.build("in.csv")
    early = {path.name for path in (project.out, *project.out.rglob("*")) if forced.get(path.stat().st_ino) is False}
    assert early == {"out", "manifest.json", "params.json", "inputs.tsv"}
    assert forced[project.root.stat().st_ino] is True


def with_own_mounts(project, script):
    """Runs a shell script whose mounts no other process sees, and that end with it."""

    def run(script):
        command = ["unshare", "--map-root-user", "--mount", "sh", "-ec", script]
        return subprocess.run(command, cwd=project.root, capture_output=True, text=True)

    if not shutil.which("unshare") or run("mount -t tmpfs none .").returncode:
        pytest.skip("needs mount namespaces")
    ended = run(script)
    assert ended.returncode == 0, ended.stderr
    return ended.stdout


@pytest.mark.parametrize("mount", ["--bind disk", "-t tmpfs none"])
@pytest.mark.parametrize("where", ["out/mine/mounted", "out/test"])
def test_a_folder_that_is_mounted_in_the_build_stays(built, mount, where):
    (built.root / "disk").mkdir()
    built.declare({"path": {"train": "in.csv", "test": "in.csv"}}, *STANDARDIZE)
    script = f"""
        mkdir -p {where}; mount {mount} {where}; echo mine > {where}/notes.txt
        {COMMAND} build -q; {COMMAND} verify -q out
        cat {where}/notes.txt; umount {where}
    """
    assert with_own_mounts(built, script) == "mine\n"
    assert not (built.root / ".out.zeromean").exists()


def test_a_build_in_a_docker_image_can_be_rebuilt(built):
    built.add("out/notes.txt", "mine")
    built.declare("in.csv", *STANDARDIZE)
    script = f"""
        mkdir layers; mount -t tmpfs none layers; mkdir layers/image layers/upper layers/work layers/container
        cp -r out in.csv pipeline.yaml layers/image; cd layers
        mount -t overlay none -o lowerdir=image,upperdir=upper,workdir=work,userxattr container; cd container
        {COMMAND} build -q; {COMMAND} verify -q out --rebuild pipeline.yaml
        LC_ALL=C ls out
    """
    assert with_own_mounts(built, script).split() == [
        "inputs.tsv",
        "manifest.json",
        "notes.txt",
        "params.json",
        "train",
    ]


@pytest.mark.parametrize(
    ("link", "to"), [("in", "out/train"), ("in/old", "out/train"), ("in/old.parquet", "out/train/part-00000.parquet")]
)
def test_input_that_is_reached_through_a_link_is_never_replaced(project, link, to):
    project.add("in.csv", series([1, 3]))
    before = project.build("in.csv", format="parquet").digests()
    (project.root / link).parent.mkdir(exist_ok=True)
    (project.root / link).symlink_to(project.root / to)
    assert "Write somewhere else" in project.declare("in", *STANDARDIZE, format="parquet").error()
    assert project.digests() == before


def test_a_split_on_a_disk_of_its_own_stays_there(built):
    shutil.copytree(built.out / "train", built.root / "disk")
    built.declare("in.csv", *STANDARDIZE)
    with_own_mounts(built, f"mount --bind disk out/train; {COMMAND} build -q; {COMMAND} verify -q out")
    assert len(read_column(built.root / "disk", "x")) == 3
