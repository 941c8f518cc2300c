import json
import re
from datetime import date, datetime, timedelta

import jsonschema
import numpy as np
import pyarrow.parquet as pq
import pytest
import tifffile
import yaml
from PIL import Image
from project import encoded, photo, series

from zeromean.inspect.schema import json_schema


def init_and_build(project, path, *options):
    """The stages that init wrote, by name. The build is then `project.out`."""
    project.run("init", path, *options)
    pipeline = yaml.safe_load((project.root / "pipeline.yaml").read_text(encoding="utf-8"))
    jsonschema.validate(pipeline, json_schema())
    stages = dict(next(iter(each.items())) if isinstance(each, dict) else (each, {}) for each in pipeline["stages"])
    project.run()
    project.out = project.root / stages["write"]["path"]
    return stages


def rows(header, line, count=40):
    return "\n".join([header, *map(line, range(count))]) + "\n"


def test_mixed_sizes_depths_and_a_bad_file(project):
    project.add_photos(5)
    project.add("in/a/deep.png", encoded(Image.fromarray(np.full((30, 30), 1000, np.uint16))))
    project.add("in/b/broken.jpg", encoded(photo(0), "JPEG")[:400])
    stages = init_and_build(project, "in")
    assert stages["load"] == {"path": "in", "depth": 16, "on-error": "skip", "max-skipped": 0.15}
    assert len(project.column("image")) == 6
    text = (project.root / "pipeline.yaml").read_text(encoding="utf-8")
    assert all(fact in text for fact in ("2 classes: 'a', 'b'", "1 grey", "5 RGB", "1 uint16", "b/broken.jpg"))


def test_images_beside_masks_are_not_two_classes(project):
    project.add("in/images/1.png", encoded(photo(0, (8, 8))))
    project.add("in/masks/1.png", encoded(np.eye(8)))
    assert "resize" not in init_and_build(project, "in")
    assert (project.column("mask")[0] == np.eye(8)).all()


def add_coloured_masks(project, colours):
    for number, colour in enumerate(colours):
        project.add(f"in/images/{number}.png", encoded(photo(number, (8, 8))))
        mask = Image.fromarray((np.tri(8)[..., None] * colour).astype(np.uint8))
        project.add(f"in/masks/{number}.png", encoded(mask.quantize(2) if number == 0 else mask))


def test_each_colour_of_the_masks_gets_a_class(project):
    add_coloured_masks(project, [(0, 0, 255), (255, 0, 0), (0, 128, 0)])
    classes = init_and_build(project, "in")["load"]["mask-values"]
    assert classes == {"#000000": 0, "#0000ff": 1, "#008000": 2, "#ff0000": 3}
    assert (project.column("mask") == [np.tri(8) * number for number in (1, 3, 2)]).all()


def test_a_few_masks_in_colour_among_blank_ones_are_not_skipped(project):
    add_coloured_masks(project, [(0, 0, 0), (0, 0, 0), (255, 0, 0)])
    assert init_and_build(project, "in")["load"]["mask-values"] == {"#000000": 0, "#ff0000": 1}


def test_one_mask_in_colour_does_not_renumber_the_others(project):
    add_coloured_masks(project, [(7, 7, 7), (7, 7, 7), (255, 0, 0)])
    assert "set `on-error: skip` and `max-skipped: 0.34`" in project.error("init", "in")
    skipping = "--set", "load.on-error=skip", "--set", "load.max-skipped=0.34"
    assert "mask-values" not in init_and_build(project, "in", *skipping)["load"]


def test_a_sound_picture_is_not_skipped_for_its_boxes(project):
    project.add("in/classes.txt", "cat\n")
    for number in range(3):
        project.add(f"in/images/{number}.png", encoded(photo(number, (8, 8))))
        project.add(f"in/labels/{number}.txt", f"{number // 2} 0.5 0.5 0.5 0.5\n")
    assert "has the class 1" in project.error("init", "in")
    (project.root / "in/images/2.png").unlink()
    assert init_and_build(project, "in")["load"]["on-error"] == "skip"


def test_coordinates_in_a_table_are_not_left_behind_by_a_resize(project):
    for number in range(2):
        project.add(f"in/{number}.png", encoded(photo(number, (8 + number, 8))))
    project.add("in/boxes.csv", "file,xmin,ymin,kind\n0.png,1,2,cat\n1.png,3,4,dog\n")
    assert "give load `drop: [xmin, ymin]`" in project.error("init", "in")
    assert "resize" in init_and_build(project, "in", "--set", "load.drop=[xmin, ymin]")


def test_captions_that_state_the_label_are_no_features(project):
    lines = ["file,caption,ward"]
    for number in range(40):
        label = ("benign", "malignant")[number % 2]
        project.add(f"in/{label}/{number}.png", encoded(photo(number, (8, 8))))
        lines.append(f"{number}.png,An image with {label} findings,{'ab'[number // 20]}")
    project.add("in/captions.csv", "\n".join(lines))
    assert init_and_build(project, "in")["encode"] == {"columns": ["ward"]}


@pytest.mark.parametrize(("dtype", "marker"), [("int16", -9999), ("int16", -32768), ("float32", -3.4028235e38)])
def test_a_plain_nodata_marker_is_left_out_of_the_fit(project, dtype, marker):
    tifffile.imwrite(project.root / "scene.tif", np.array([[marker, 10], [20, 30]], dtype))
    assert init_and_build(project, "scene.tif")["load"]["nodata"] == pytest.approx(marker)
    assert project.fitted("image")["count"] == [3]


def test_a_marker_that_the_file_declares_needs_no_option(project):
    tag = (42113, "s", 0, "-9999")
    tifffile.imwrite(project.root / "scene.tif", np.array([[-9999, 10], [20, 30]], "int16"), extratags=[tag])
    init_and_build(project, "scene.tif")
    assert "nodata" not in (project.root / "pipeline.yaml").read_text()


def test_zero_may_be_real_so_it_is_only_pointed_out(project):
    tifffile.imwrite(project.root / "scene.tif", np.array([[0, 10], [20, 30]], "uint16"))
    assert "nodata" not in init_and_build(project, "scene.tif")["load"]
    assert "25.0% of the pixels are 0" in (project.root / "pipeline.yaml").read_text()


def test_an_animation_gives_its_first_frame(project):
    first, second = (Image.fromarray(photo(at, (4, 4))) for at in range(2))
    project.add("in/a.png", encoded(first, save_all=True, append_images=[second]))
    assert init_and_build(project, "in")["load"] == {"path": "in", "frame": 0}


def test_a_lone_test_folder_becomes_train(project):
    project.add_photos(2, "in/test")
    init_and_build(project, "in")
    assert len(project.column("image")) == 2


def test_id_target_gaps_and_categories(project):
    line = lambda at: f"{at + 1},{'' if at == 3 else at * 1.5},{'xyz'[at % 3]},note {at},{'ab'[at % 2]}"  # noqa: E731
    project.add("in.csv", rows("PassengerId,age,port,remark,label", line))
    stages = init_and_build(project, "in.csv")
    assert stages["load"] == {"path": "in.csv", "id": "PassengerId", "target": "label"}
    table = project.table()
    assert list(table) == ["PassengerId", "age", "port=x", "port=y", "port=z", "remark", "label"]
    assert np.mean(table["age"]) == pytest.approx(0, abs=1e-6) and set(table["label"]) == {0, 1}


@pytest.mark.parametrize(
    ("text", "load"),
    [
        ("Title\nx,z\n1.5,2\n***,3\n2.5,#DIV/0!\n4,5\n", {"missing": ["#DIV/0!", "***"]}),
        ("x,z\n1.5,2\ninf,3\n2.5,4\n", {"missing": ["inf"]}),
        ("1.5,7,2\n2.5,3,1\n0.5,4,8\n", {"header": False}),
        ("x,z,t\nkg,m/s,h\n1.5,2,1\n2,3,1\n2.5,7,4\n", {}),
        ("x,z\n1.5,2\n2,3+\n2.5,1\n", {"types": {"z": "text"}}),
        ("n,x,z\na,1,2\na,2,3\nb,4,9\nTotal,7,14\n", {"skip-last": 1}),
        ("x;z\n1,5;2\n2,25;3\n", {}),
        ("a,b\nred,up\nblue,down\n", {"id": "a"}),
    ],
)
def test_messy_tables_get_the_options_that_they_need(project, text, load):
    project.add("in.csv", text)
    assert init_and_build(project, "in.csv")["load"] == {"path": "in.csv", **load}


@pytest.mark.parametrize(
    "text",
    [
        "x,z\n1,2\n3\n4,5\n6,8\n",
        "n,450,570\na,1,2\nb,3,5\n",
        "x,z\nkg,m\n1,2\n3,5\n",
        "n,x\na,1\nb,2\nc,7\nSource:,bank\n",
        "n,x\na,4\nb,2\nc,3\n,9\n",
    ],
)
def test_init_asks_what_stats_asks(project, text):
    project.add("in.csv", text)
    assert project.error("init", "in.csv") == project.error("stats", "in.csv")


@pytest.mark.parametrize(
    ("values", "marker"),
    [
        ([-200, 1.5, -200, 2, 900], "-200"),
        ([-9999, -3, 2, 40], "-9999"),
        ([-99.9, -3, -99.9, 2, 40], "-99.9"),
        ([999, 3, 999, 0, 27], "999"),
        ([-1, 3, -1, 2, 27], "-1"),
        ([99.9, 99.9, 100.4, 131, 158.3], None),
        ([99, 99, 100, 120], None),
        ([-200, -200, -150, 30, 90], None),
        ([-99, -99, -80, 0, 95], None),
        ([-1, -1, 0, 1, 2], None),
        ([999, 3, 999, 850], None),
    ],
)
def test_a_number_that_marks_gaps(project, values, marker):
    project.add("in.csv", series(values))
    assert init_and_build(project, "in.csv")["load"].get("missing") == (marker and {"x": marker})
    real = [value for value in values if str(value) != marker]
    assert (project.fitted("x")["min"], project.fitted("x")["max"]) == (min(real), max(real))
    assert len(project.table()) == (2 if marker else 1)  # the indicator keeps what the marker said


@pytest.mark.parametrize(
    ("cells", "strip", "highest"),
    [
        (["$1.50", "-$2", "N/A", "$30"], ["$"], 30),
        (["1.5%", "2 %", "3%"], ["%"], 3),
        (["$1", "€2", "$3"], None, None),
        (["0.5", "2%", "3%"], None, None),
    ],
)
def test_amounts_are_numbers_if_all_have_one_sign(project, cells, strip, highest):
    project.add("in.csv", "n,x\n" + "".join(f"{n}.5,{cell}\n" for n, cell in enumerate(cells)))
    assert init_and_build(project, "in.csv")["load"].get("strip") == strip
    if highest:
        assert project.fitted("x")["max"] == highest


def test_init_shows_what_it_concluded(project):
    project.add("in/train.csv", "Prices\nx;label\n1,5;a\n;b\n2;a\n3;a\n")
    project.add("in/test.csv", "x\n7\n")
    shown = " ".join(project.run("init", "in").split())
    assert "5 rows of 2 columns: 4 in train, 1 in test" in shown
    assert "# x label # 1.5 a # (missing) b # 2 a #" in shown
    assert "'label' has 2 classes: 'a' (3), 'b' (1) # 'label' is not given in test" in shown


@pytest.mark.parametrize(
    ("name", "spelled", "is_series"),
    [
        ("day", lambda step: f"{date(2024, 1, 1) + timedelta(step):%d.%m.%Y}", True),
        ("day", lambda step: f"{date(2024, 1, 1) - timedelta(step % 20)}", True),
        ("year", lambda step: 1980 + step, True),
        ("born", lambda step: f"{date(1980, 1, 1) + timedelta(step * 19 % 40)}", False),
    ],
)
def test_a_time_series_is_split_by_time(project, name, spelled, is_series):
    project.add("in.csv", rows(f"{name},x", lambda step: f"{spelled(step)},{step}.5"))
    assert init_and_build(project, "in.csv")["split"].get("order") == (name if is_series else None)
    if is_series:
        train, test = (
            [str(cell).split(".")[::-1] for cell in project.table(split)[name]] for split in ("train", "test")
        )
        assert max(train) < min(test)


def hourly(step):
    time = datetime(2013, 12, 28) + timedelta(hours=step)
    return f"{time.year},{time.month},{time.day},{time.hour},{step}"


def test_a_series_in_columns_of_year_month_day_and_hour_is_split_by_time(project):
    project.add("in.csv", rows("Year,Month,Day,Hour,target", hourly, 200))
    init_and_build(project, "in.csv")
    steps = [project.table(split)["target"] for split in ("train", "validation", "test")]
    assert steps == [list(range(160)), list(range(160, 180)), list(range(180, 200))]
    assert project.table("test")["time"][-2:] == [2014010506, 2014010507]


def test_shuffled_years_and_months_are_not_a_series(project):
    project.add("in.csv", rows("year,month,day,hour,x", lambda step: hourly(step * 99 % 200), 200))
    assert "order" not in init_and_build(project, "in.csv")["split"]


def subjects_by_split(project, name):
    return [set(project.table(split)[name]) for split in ("train", "validation", "test")]


@pytest.mark.parametrize(
    ("name", "spelled", "value"),
    [("patient_id", "p{}", "p7"), ("Subject", "{}", 7), ("userId", "{}.0", 7), ("lesion id", "L{}", "L7")],
)
def test_a_subject_stays_in_one_split(project, name, spelled, value):
    project.add("in.csv", rows(f"x,label,{name}", lambda at: f"{at}.5,{'ab'[at % 2]},{spelled.format(at // 6)}", 180))
    assert init_and_build(project, "in.csv")["split"]["group"] == name
    train, validation, test = subjects_by_split(project, name)
    assert len(train) + len(validation) + len(test) == 30 and value in train | validation | test


def test_the_few_rows_that_share_an_id_stay_in_one_split(project):
    project.add("in.csv", rows("INCIDENT_KEY,store_id,x", lambda at: f"{at * 2 // 3},{at % 25},{at}.5", 300))
    assert init_and_build(project, "in.csv")["split"]["group"] == "INCIDENT_KEY"
    assert sum(map(len, subjects_by_split(project, "INCIDENT_KEY"))) == 200


def test_a_unit_whose_rows_are_counted_stays_in_one_split(project):
    project.add("in.csv", rows("engine,cycle,x", lambda at: f"{at // 6},{at % 6 + 1},{at}.5", 180))
    assert init_and_build(project, "in.csv")["split"]["group"] == "engine"
    assert sum(map(len, subjects_by_split(project, "engine"))) == 30


def test_views_of_one_thing_stay_in_one_split(project):
    for number in range(80):
        project.add(f"in/{number // 2}_{('front', 'kitchen')[number % 2]}.png", encoded(photo(number, (16, 16))))
    init_and_build(project, "in")
    houses = [{name.partition("_")[0] for name in names} for names in subjects_by_split(project, "id")]
    assert sum(map(len, houses)) == 40


def test_beside_images_a_patient_stays_in_one_split_and_empty_columns_go(project):
    for at in range(120):
        project.add(f"in/png/{at}.png", encoded([[at]]))
    project.add("in/data.csv", rows("patient_id,file,age,crp", lambda at: f"{at // 2},{at}.png,,{at}.5", 120))
    init_and_build(project, "in")
    assert sorted(patient for split in subjects_by_split(project, "patient_id") for patient in split) == list(range(60))
    assert list(project.table()) == ["id", "image", "patient_id", "crp"]


@pytest.mark.parametrize(
    ("header", "line", "offered"),
    [
        ("patient_id,lesion_id", lambda at: f"{at // 4},{at // 2}", ["group: patient_id", "group: lesion_id"]),
        ("user_id,year", lambda at: f"{at % 25},{1900 + at}", ["group: user_id", "order: year"]),
        ("subject,x", lambda at: f"{at % 5},{at}.5", ["group: subject"]),
        ("subject,x", lambda at: f"{at // 2 or ''},{at}.5", ["group: subject"]),
    ],
)
def test_an_unclear_group_is_left_to_the_user(project, header, line, offered):
    project.add("in.csv", rows(header, line, 100))
    assert "split" not in init_and_build(project, "in.csv")
    assert re.findall(r"# - split: \{.*, (.*)\}", (project.root / "pipeline.yaml").read_text()) == offered


def test_a_month_and_a_day_with_leading_zeros_order_the_split(project):
    project.add("in.csv", rows("Year,Month,Day,x", lambda at: f"{date(2020, 1, 1) + timedelta(at):%Y,%m,%d},{at}"))
    assert init_and_build(project, "in.csv")["split"]["order"] == "time"
    assert project.column("time", "test").tolist() == [20200206, 20200207, 20200208, 20200209]


def test_a_label_of_true_and_false_is_the_target(project):
    project.add("in.jsonl", "".join(json.dumps({"label": at % 2 == 0, "x": at}) + "\n" for at in range(40)))
    assert init_and_build(project, "in.jsonl")["load"]["target"] == "label"


def test_a_time_with_a_unit_orders_the_split(project):
    project.add("in.csv", rows("Time (s),x", lambda at: f"{at / 4},{at % 7}"))
    assert init_and_build(project, "in.csv")["split"]["order"] == "Time (s)"


def test_the_comments_split_a_series_in_which_some_rows_have_no_time(project):
    project.add("in.csv", rows("added on,x", lambda at: f"{date(2020, 1, 1) + timedelta(at) if at else ''},{at}", 41))
    assert "split" not in init_and_build(project, "in.csv")
    pipeline = project.root / "pipeline.yaml"
    pipeline.write_text(re.sub(r"# (- filter|- split.*order)", r"\1", pipeline.read_text()))
    project.run()
    assert project.column("added on", "test").tolist() == ["2020-02-07", "2020-02-08", "2020-02-09", "2020-02-10"]


def test_ids_flags_and_measurements_are_not_groups(project):
    line = lambda at: f"{at},{at % 2},{at % 25},{at % 30}"  # noqa: E731
    project.add("in.csv", rows("patient_id,patient,patient_age,product_id", line))
    assert "group" not in init_and_build(project, "in.csv")["split"]


def test_columns_that_are_empty_in_train_are_dropped(project):
    project.add("in/train.csv", "x,never,later\n1,,\n3,,\n")
    project.add("in/test.csv", "x,never,later\n4,,2024-01-31\n")
    init_and_build(project, "in")
    assert project.table("test") == {"x": [2]}


def test_dates_that_may_be_a_series_are_not_split_by_a_hash(project):
    project.add("in.csv", rows("month,x", lambda step: f"01/{step % 12 + 1:02}/{2000 + step // 12},{step}.5"))
    assert "split" not in init_and_build(project, "in.csv")
    assert "format: '%d/%m/%Y'" in (project.root / "pipeline.yaml").read_text()


def test_the_rare_values_of_a_large_category_are_pooled(project):
    zones = [f"z{row % 194 if row % 2 else row % 5}" for row in range(2000)]
    project.add("in.csv", rows("zone,remark,x", lambda row: f"{zones[row]},note {row // 2},{row}.5", 2000))
    init_and_build(project, "in.csv")
    table = project.table()
    flags = [name for name in table if name.startswith("zone=")]
    assert len(flags) == 31 and {"zone=z0", "zone=(other)"} < set(flags) and "remark" in table
    assert (np.sum([table[name] for name in flags], 0) == 1).all()


def test_dates_become_their_parts(project):
    project.add("in.csv", "sold,x\n13/01/2024,1\n,2\n02/03/2024,4\n02/03/2024,8\n")
    stages = init_and_build(project, "in.csv")
    assert stages["dates"] == {"columns": "sold", "parts": ["year", "month", "day", "weekday"], "format": "%d/%m/%Y"}
    assert project.fitted("sold_month")["mean"] == 2.5


def test_the_column_that_a_test_file_lacks_is_the_target(project):
    project.add("in/train.csv", "x,price\n1,5\n2,7\n")
    project.add("in/test.csv", "x\n3\n")
    assert init_and_build(project, "in")["load"]["target"] == "price"
    assert project.table("test") == {"x": [3]}


def test_a_target_with_classes_that_train_lacks_stays_text(project):
    project.add("in/train.csv", "c,label\nu,a\nu,b\nv,a\n")
    project.add("in/test.csv", "c,label\nu,a.\n")
    assert init_and_build(project, "in")["encode"] == {"columns": ["c"]}
    assert "train lacks 'a.'" in (project.root / "pipeline.yaml").read_text(encoding="utf-8")


def test_empty_and_rare_columns_build(project):
    line = lambda at: f"{at * 1.5 if at else ''},,{'1.5,a' if at == 7 else ','}"  # noqa: E731
    project.add("in.csv", rows("x,never,rare,rare_text", line))
    init_and_build(project, "in.csv")
    assert None not in project.table()["x"]


@pytest.mark.parametrize("name", ["no", "010", "nUll", "*", "a: {b} # c", "x\n  - shuffle", "体\u2028重", "[1e5]'"])
def test_names_stay_text(project, name):
    project.add("in: #1.csv", rows(f'x,"{name}",free,z', lambda at: f"{at},{'ab'[at % 2]},t{at},{at}.5"))
    stages = init_and_build(project, "in: #1.csv")
    assert stages["encode"] == {"columns": [name]} and "shuffle" not in stages
    assert f"{name}=a" in pq.read_table(project.out / "train").column_names


def test_an_encoding_is_never_guessed(project):
    project.add("in.csv", "体重,b\n1,2\n3,5\n".encode("gbk"))
    assert "encoding" in project.error("init", "in.csv")
    init_and_build(project, "in.csv", "--set", "load.encoding=gbk")
    assert project.table()["体重"] == [-1, 1]


def test_nothing_is_overwritten(project):
    project.add("in.csv", "x\n1\n2\n")
    project.add("build/in/mine.txt", "mine")
    assert init_and_build(project, "in.csv")["write"]["path"] == "build/in-2"
    mine = project.add("pipeline.yaml", "mine")
    assert "pipeline.yaml: exists already" in project.error("init", "in.csv")
    assert mine.read_text() == "mine"


def test_init_leaves_no_gap_in_a_category(project):
    project.add("in.csv", "city,x\n" + "Oslo,1.5\nRome,2\n,3\nOslo,4\n" * 3)
    project.run("init", "in.csv")
    project.run("build", "--set", "write.path=out")
    assert project.table()["city=Oslo"] == [1, 0, 0, 1] * 3
    assert project.table()["city=(missing)"] == [0, 0, 1, 0] * 3
    assert "no id or target was guessed" in (project.root / "pipeline.yaml").read_text()


@pytest.mark.parametrize(("count", "is_shuffled"), [(16, False), (17, True)])
def test_images_of_many_classes_are_shuffled(project, count, is_shuffled):
    for at in range(2 * count):
        project.add(f"in/{at // 2:02}/{at:02}.png", encoded([[at]]))
    project.run("init", "in")
    project.run("build", "--set", "write.path=out")
    labels = project.table()["label"]
    assert (labels != sorted(labels)) == is_shuffled


@pytest.mark.parametrize("layout", ["{split}/{kind}", "{kind}/{split}"])
def test_masks_beside_images_in_each_split_are_no_class(project, layout):
    for split, level in (("train", 51), ("val", 255)):
        project.add(f"in/{layout.format(split=split, kind='images')}/a.png", encoded([[level]]))
        project.add(f"in/{layout.format(split=split, kind='masks')}/a.png", encoded([[3]]))
    assert json.loads(project.run("stats", "in", "--json"))["image"]["mean"] == [0.2]
    project.run("init", "in")
    project.run("build", "--set", "write.path=out")
    assert project.table("val").keys() == {"id", "image", "mask"} and project.table("val")["mask"] == [[3]]


def test_held_out_splits_alone_are_not_taken_for_classes(project):
    for split in ("val", "test"):
        project.add(f"in/{split}/cat/a.png", encoded([[1]]))
    assert "has the splits 'test', 'val', but none to learn from" in project.error("init", "in")


def test_a_table_that_names_images_gets_its_cells_filled_and_encoded(project):
    for number in range(4):
        project.add(f"in/jpeg/{number}.png", encoded([[51 * number]]))
    project.add("in/meta.csv", "file,age,sex,label\n0.png,10,f,cat\n1.png,,m,dog\n2.png,30,,cat\n3.png,20,f,dog\n")
    stages = init_and_build(project, "in")
    assert stages["load"]["labels"] == {"path": "in/meta.csv", "id": "file", "column": "label"}
    table = project.table()
    assert (table["label"], table["sex=f"]) == ([0, 1, 0, 1], [1, 0, 0, 1])
    assert table["age"] == pytest.approx([-(2**0.5), 0, 2**0.5, 0])
    assert project.fitted("image")["mean"] == pytest.approx([0.3])
    assert re.search(r"jpeg/1.png +\(pixels\) +1 \(dog\) +\(missing\) +m", (project.root / "pipeline.yaml").read_text())


def test_numbers_among_words_beside_images_stay_text(project):
    project.add("in/a.png", encoded([[51]]))
    project.add("t.csv", "f,who\r" + "a,7\ra,8\r" * 9 + "a,ann\r")
    assert init_and_build(project, "t.csv", "--set", "load.files.image=in/{f}.png")["load"]["types"] == {"who": "text"}
    assert sum(project.table()["who=ann"]) == 1


def test_a_table_of_images_may_say_which_are_held_out(project):
    project.add("in/a.png", encoded([[51]]))
    project.add("in/b.png", encoded([[255]]))
    project.add("in/meta.csv", "file,label,part\na.png,x,train\nb.png,y,test\n")
    assert init_and_build(project, "in")["split"] == {"column": "part"}
    assert project.fitted("image")["mean"] == pytest.approx([0.2])


def test_pairs_with_masks_are_tiled_together(project):
    for name, pixels in (("A", photo(0, (520, 520))), ("B", photo(1, (520, 520))), ("label", np.tri(520) * 255)):
        project.add(f"in/{name}/x.png", encoded(pixels))
    assert init_and_build(project, "in")["load"]["files"] == {"image2": "in/B/{name}.png"}
    assert project.column("image2").shape == (9, 3, 256, 256)
    assert np.unique(project.column("mask")).tolist() == [0, 1, 255]


def coco(name):
    box = {"image_id": 1, "category_id": 1, "bbox": [0, 0, 8, 4]}
    return json.dumps(
        {"images": [{"id": 1, "file_name": name}], "annotations": [box], "categories": [{"id": 1, "name": "x"}]}
    )


VOC = "<annotation><object><name>x</name><bndbox><xmin>0</xmin><ymin>0</ymin><xmax>8</xmax><ymax>4</ymax></bndbox></object></annotation>"  # noqa: E501


@pytest.mark.parametrize(
    ("picture", "annotation", "content"),
    [
        ("{split}2017/{name}.png", "annotations/instances_{split}2017.json", coco),
        ("images/{name}.png", "{split}.json", coco),
        ("images/{split}/{name}.png", "labels/{split}/{name}.txt", lambda name: "0 0.25 0.25 0.5 0.5\n"),
        ("{split}/JPEGImages/{name}.png", "{split}/Annotations/{name}.xml", lambda name: VOC),
    ],
)
def test_boxes_are_found_and_get_a_letterbox(project, picture, annotation, content):
    for split, name, size in (("train", "a", (8, 16)), ("val", "b", (16, 16))):
        project.add("in/" + picture.format(split=split, name=name), encoded(photo(0, size)))
        project.add("in/" + annotation.format(split=split, name=name), content(f"{name}.png"))
    stages = init_and_build(project, "in")
    assert (stages["resize"], stages["pad"]) == ({"longer": 16}, {"size": 16})
    assert np.ravel(project.table()["boxes"]).tolist() == [0, 4, 8, 8] and len(project.table("val")["boxes"]) == 1


def test_captions_are_no_boxes(project):
    project.add("in/a.png", encoded([[1]]))
    project.add("in/a.txt", "a cat")
    assert init_and_build(project, "in")["load"] == {"path": "in"}


def test_a_large_set_is_scaled_on_reading(project, monkeypatch):
    project.add("in/a.png", encoded(photo(0, (8, 8))))
    monkeypatch.setattr("zeromean.inspect.init.images._LARGE_BUILD", 8 * 8 * 3 * 4 - 1)
    assert init_and_build(project, "in")["write"]["scale"] == "on-read"
    assert len(project.column("image")[0]) == 8 * 8 * 3
