"""pipeline.yaml as people type it."""

import pytest
from project import PIXELS, STANDARDIZE, encoded, series

from zeromean.core.errors import Mistakes
from zeromean.pipeline.reader import read_pipeline


def typed(project, *stages, load="{path: in.csv}"):
    project.add("in.csv", "x,no,on,010\n1,1,1,1\n3,3,3,3\n")
    lines = [f"load: {load}", *stages, "write: {path: out, format: npz}"]
    project.add("pipeline.yaml", "stages:\n" + "".join(f"  - {line}\n" for line in lines))
    return project


def test_numbers_are_numbers_and_names_are_as_typed(project):
    typed(project, "normalize: {mean: 0, std: 1e-5, columns: [no, 010]}", load="{path: in.csv, id: on}").run()
    assert [project.column(name).tolist() for name in ("no", "010", "on", "x")] == [[1e5, 3e5]] * 2 + [[1, 3]] * 2


def test_all_mistakes_come_in_one_run_before_any_data_is_read(project):
    stages = ["resize: 256", "normalize: {metod: mean}", "fit_stats", "clip: {to: [2, 1]}", "pad: {size: 3, size: 4}"]
    typed(project, *stages, "tile: {size: -1, edge: drp}", "center-crop", load="{path: nowhere}")
    assert project.error().split("\n") == [
        "pipeline.yaml:3: resize: options need names, as in `resize: {shorter: ...}`.",
        "pipeline.yaml:4: normalize: unknown option 'metod'. Did you mean 'method'?",
        "pipeline.yaml:5: unknown stage 'fit_stats'. Did you mean 'fit-stats'?",
        "pipeline.yaml:6: clip: the bounds are [low, high], with low below high.",
        "pipeline.yaml:7: 'size' is given twice, first at pipeline.yaml:7. Keep one.",
        "pipeline.yaml:8: tile: `size` cannot be '-1'. "
        "Give a whole number from 1 to 65536, or a list of 2 whole numbers from 1 to 65536.",
        "pipeline.yaml:8: tile: `edge` cannot be 'drp'. Did you mean 'drop'?",
        "pipeline.yaml:9: center-crop: needs `size`. "
        "Give a whole number from 1 to 65536, or a list of 2 whole numbers from 1 to 65536.",
    ]


def test_each_mistake_has_fields_and_they_come_in_the_order_of_the_lines(project):
    path = typed(project, *["log1p"] * 7, "pad: {size: 3, size: 4}", load="{}").root
    with pytest.raises(Mistakes) as caught:
        read_pipeline(path / "pipeline.yaml")
    first, second = caught.value.errors
    assert (first.place, first.fact) == (f"{path}/pipeline.yaml:2: load", "needs `path`.")
    assert first.remedy == "Give a path, or a mapping such as `{train: a.csv, test: b.csv}`."
    assert (second.place, second.remedy) == (f"{path}/pipeline.yaml:10", "Keep one.")


@pytest.mark.parametrize(
    ("stage", "message"),
    [
        (
            "normalize:\n    method: mean",
            ":4: 'method' stands level with 'normalize'. If it is an option of normalize, indent it further.",
        ),
        ("normalize", ":3: normalize: needs the data's statistics. Put `- fit-stats` before it."),
        ("normalize: {method:mean}", ":3: normalize: unknown option 'method:mean'. Put a space after the colon."),
        ("split: {train: 0.8, test: 0.1}", ":3: split: the shares add up to 0.9. Make them add up to 1."),
        ("split: {train: 1, sed: 1}", ":3: split: unknown option 'sed'. Did you mean 'seed'?"),
        (
            "split: {train: 0.5, ../x: 0.5}",
            ":3: split: '../x' cannot name a split's folder. Use letters, digits, - and _.",
        ),
        (
            "log1p: {columns: [y]}",
            ":3: log1p: no column that it can take matches 'y'. Choose from 'x', 'no', 'on', '010'.",
        ),
        ("resize: {shorter: 8}", ":3: resize: works on images, but load gives a table. Remove it."),
        ("./stages/none.py", ":3: there is no file ./stages/none.py. A stage's path is relative to the pipeline."),
        ("log1p: {columns: }", ":3: log1p: `columns` has no value. Give it one, or remove it."),
        ("write: {path: twice}", ":4: write is given twice. Keep one."),
    ],
)
def test_a_mistake_has_its_line_and_remedy(project, stage, message):
    assert typed(project, stage).error() == "pipeline.yaml" + message


def test_normalize_refuses_stale_statistics(project):
    assert typed(project, "fit-stats", "log1p", "normalize").error() == (
        "pipeline.yaml:5: normalize: log1p has changed 'x' since fit-stats measured it. Put `- fit-stats` after log1p."
    )


@pytest.mark.parametrize("word", ["normalization", "归一化"])
def test_a_vague_word_shows_the_formulas(project, word):
    message = typed(project, "fit-stats", f"normalize: {{method: {word}}}").error()
    assert all(part in message for part in ("pipeline.yaml:4", word, "(x - mean) / std", "(max - min)", "unit-length"))


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (b"", "starts with `stages:`"),
        (b"stages:\n\t- load: {path: x}\n", "pipeline.yaml:2: this is not YAML"),
        (b"stages:\n  - load: {path: x\n  - log1p\n", "pipeline.yaml:2: this is not YAML"),
        (b"stages:\n  - load: {path: caf\xe9}\n", "Save it as UTF-8"),
        ("stages:\n  - load:\n      id:\xa0a\n      path: b\n".encode(), "has no-break spaces"),
        (b"```yaml\nstages: []\n```\n", "Remove the ``` lines"),
        (b'stages:\n  - load: {path: "C:\\data"}\n', "forward slashes"),
        (b"stages: []\x1a", "control character '\\x1a'"),
        ("# 注意\uff1a\nstages: [\n".encode(), "Check the indentation"),
        (b"stages: &a [*a]\n", "nested without end"),
        (b"stage:\n  - log1p\n", "Did you mean 'stages'?"),
        (b"stages:\n  - !!python/object/apply:os.getcwd []\n", "a stage is a name"),
    ],
)
def test_a_file_that_is_no_pipeline(project, text, words):
    project.add("pipeline.yaml", text)
    assert words in project.error()


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_as_windows_saves_it(project, encoding):
    path = typed(project, *STANDARDIZE).root / "pipeline.yaml"
    path.write_bytes(path.read_text().replace("\n", "\r\n").encode(encoding))
    project.run()
    assert project.column("x").tolist() == [-1, 1]


@pytest.mark.parametrize(
    ("stages", "remedy"),
    [
        ([{"normalize": {"preset": "imagenet"}}], "put `to-unit-range` before this stage"),
        (["to-unit-range", {"normalize": {"mean": 123.7, "std": 58.4}}], "Remove the `to-unit-range`"),
        (["to-unit-range", {"normalize": {"mean": [0.5, 0.5], "std": 1}}], "2 constants for 3 channels"),
    ],
)
def test_constants_must_fit_the_values(project, stages, remedy):
    project.add("in/a.png", encoded([[[1, 2, 3]]]))
    assert remedy in project.declare("in", *stages).error()


def test_set_overrides_an_option(project):
    project.add("in.csv", series([1, 3]))
    project.declare("in.csv", *STANDARDIZE).run("build", "--set", "normalize.method=min-max", "--set", "cache=off")
    assert project.column("x").tolist() == [0, 1]
    assert not (project.root / ".zeromean").exists()
    assert project.error("build", "--set", "normalise.method=mean") == (
        "--set normalise.method: the pipeline has no such stages. Did you mean 'normalize'?"
    )
    assert project.call("build", "--set", "nonsense").status == 2


def test_paths_are_relative_to_the_yaml_file(project):
    project.add("sub/in/a.png", encoded([[0, 255]]))
    (project.declare("in", *PIXELS).root / "pipeline.yaml").rename(project.root / "sub/other.yaml")
    project.run("build", "sub/other.yaml")
    assert (project.root / "sub/out/params.json").exists()


def test_a_name_cannot_control_the_terminal(project):
    project.add("in.csv", "\x1b[2Jx\n1\n3\n")
    assert "\x1b" not in project.build("in.csv", *STANDARDIZE).summary
    assert "\\x1b[2Jx" in project.summary


@pytest.mark.parametrize("command", ["build", "stats"])
def test_a_setting_needs_only_the_shells_quotes(project, command):
    project.add("in.csv", "x;code\n1.000,5;1\n***;2\n2.000,5;3\n")
    settings = ["load.decimal=,", "load.thousands=.", "load.missing=***", "load.types.code=text"]
    project.declare("in.csv", *STANDARDIZE)
    path = "pipeline.yaml" if command == "build" else "in.csv"
    text = project.run(command, path, *(f"--set={setting}" for setting in settings))
    assert "1500.5" in text and "'code'" in text and "code:" not in text


@pytest.mark.parametrize(("text", "value"), [(".NaN", "nan"), ("-.Inf", "-inf"), ("+.INF", "inf"), ("1_000", "1000.0")])
def test_numbers_as_yaml_spells_them(project, text, value):
    typed(project, load=f"{{path: in, nodata: {text}}}")
    assert str(read_pipeline(project.root / "pipeline.yaml").load.nodata) == value


@pytest.mark.parametrize("nothing", ["", "null", "~"])
def test_a_cache_with_no_value_is_the_usual_one_and_no_folder(project, nothing):
    path = typed(project).root / "pipeline.yaml"
    path.write_text(f"cache: {nothing}\n{path.read_text()}")
    assert read_pipeline(path).cache is True


def test_text_from_python_stays_text():
    load = read_pipeline([{"load": {"path": "in", "id": "None", "sheet": "1e3"}}, {"write": {"path": "out"}}]).load
    assert (load.id, load.sheet) == ("None", "1e3")
