"""Parquet as pandas, Spark and Hive write it."""

import io
import uuid
from datetime import datetime
from decimal import Decimal

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from zeromean.readers.tables import row_groups
from zeromean.readers.tables.cells import Typer
from zeromean.readers.tables.parquet import open_parquet
from zeromean.readers.trees import Tree
from zeromean.routing.load import Load


def saved(columns, **options):
    pq.write_table(pa.table(columns), file := io.BytesIO(), **options)
    return file.getvalue()


def test_a_marker_counts_among_decimals(read):
    cells = [Decimal("-99.9"), Decimal("1.0"), Decimal("3.0")]
    assert read({"in.parquet": saved({"x": cells})}, "fit-stats", "normalize", missing="-99.9")["x"] == [None, -1, 1]


@pytest.mark.parametrize("cells", [pa.array([Decimal("1.50")]), pa.array([2**64 - 1], pa.uint64())])
def test_what_no_integer_holds_is_not_made_one(refusal, cells):
    message = refusal({"in.parquet": saved({"x": cells})}, types={"x": "integer"})
    assert f"column 'x' holds integers, but this cell is '{cells[0].as_py()}'" in message


def test_decimals_beside_integers_are_numbers(read):
    assert read({"in/a.parquet": saved({"x": [Decimal("1.25")]}), "in/b.parquet": saved({"x": [7]})})["x"] == [1.25, 7]


def test_the_end_of_time_is_kept_or_refused(read, refusal):
    end = {"x": [1], "t": [datetime(9999, 12, 31)]}
    assert read({"in.parquet": saved(end, use_deprecated_int96_timestamps=True, store_schema=False)}) == end
    finer = {"x": [2], "t": pa.array([1], pa.timestamp("ns"))}
    message = refusal({"in/a.parquet": saved(end), "in/b.parquet": saved(finer)})
    assert message.startswith("column 't' holds timestamp[us] in one file, which does not convert to the timestamp[ns]")


def test_columns_in_folder_names_are_named_or_read(project, read):
    folders = ("New%20York", "__HIVE_DEFAULT_PARTITION__")
    files = {f"in/city={city}/year=2020/0.parquet": saved({"x": [1, 2]}) for city in folders}
    assert list(read(files)) == ["x"]
    assert "left out 'city', 'year', of folder names or an index" in project.summary
    table = read(files, types={"city": "text"}, target="year")
    assert table == {"x": [1, 2, 1, 2], "city": ["New York"] * 2 + [None] * 2, "year": [2020] * 4}


def test_an_index_of_text_is_named_or_read(project, read):
    files = {"in.parquet": pd.DataFrame({"x": [1, 2]}, index=["a", "b"]).to_parquet()}
    assert list(read(files)) == ["x"] and "left out '__index_level_0__'" in project.summary
    assert read(files, id="__index_level_0__")["__index_level_0__"] == ["a", "b"]


def test_an_empty_first_file(read):
    rows = pa.table({"x": [1.5], "c": ["a"]})
    assert read({"in/a.parquet": saved(rows[:0]), "in/b.parquet": saved(rows)}) == rows.to_pydict()


def test_long_text_behind_a_dictionary_counts_at_its_full_size(project):
    project.add("in.parquet", saved({"text": ["a" * 1000] * 5000}))
    [(rows, size)] = open_parquet(Tree(str(project.root)), "in.parquet", "", Load(path="")).groups
    assert rows == 5000 and 5_000_000 <= size < 5_500_000


def test_an_object_with_a_count_of_bytes_is_no_image(read):
    rows = {"x": [1], "traffic": [{"bytes": 5}]}
    assert read({"in.parquet": saved(rows)}) == rows


@pytest.mark.parametrize("options", [{}, {"id": "key"}])
def test_rows_with_uuids_can_be_split(project, read, options):
    keys = pa.array([uuid.UUID(int=2**127 + at).bytes for at in range(40)], pa.uuid())
    split = {"split": {"train": 0.5, "test": 0.5}}
    train = read({"in.parquet": saved({"key": keys, "x": list(range(40))})}, split, **options)
    assert sorted(train["x"] + project.table("test")["x"]) == list(range(40))


@pytest.mark.parametrize("group_rows", [1, 7, 100])
@pytest.mark.parametrize("whole_bytes", [0, 1 << 20])
def test_parquet_gives_the_same_rows_however_it_is_cut(read, small_blocks, monkeypatch, group_rows, whole_bytes):
    small_blocks(400)
    monkeypatch.setattr("zeromean.readers.tables.row_groups._WHOLE_BYTES", whole_bytes)
    monkeypatch.setattr("zeromean.readers.tables.row_groups._BATCH_BYTES", 100)
    rows = {"a.b": [at / 4 for at in range(40)], "a": [{"b": at} for at in range(40)], "c": ["x", None] * 20}
    assert read({"in.parquet": saved(rows, row_group_size=group_rows)}) == rows


def test_folders_of_hive_may_be_splits(project, read):
    files = {"in/set=train/0.parquet": saved({"x": [0, 2]}), "in/set=test/0.parquet": saved({"x": [1000]})}
    assert read(files, "fit-stats", "normalize") == {"x": [-1, 1]}
    assert project.table("test") == {"x": [999]}


def test_views_are_split_like_any_text(project):
    texts = pa.array([f"text {number}" for number in range(40)], pa.string_view())
    nested = pa.StructArray.from_arrays([texts], ["text"])
    table = pa.table({"text": texts, "bytes": texts.cast(pa.binary_view()), "nested": nested})
    pq.write_table(table, project.root / "in.parquet")
    project.build("in.parquet", {"split": {"train": 0.5, "test": 0.5}}, format="parquet")
    rows = [row for split in ("train", "test") for row in pq.read_table(project.out / split).to_pylist()]
    assert sorted(rows, key=str) == sorted(table.to_pylist(), key=str)


def test_the_summary_files_of_spark_are_no_input(project):
    table, footers = pa.table({"x": [1, 2]}), []
    pq.write_to_dataset(table, project.root / "in", metadata_collector=footers)
    pq.write_metadata(table.schema, project.root / "in/_metadata", footers)
    pq.write_metadata(table.schema, project.root / "in/_common_metadata")
    assert project.build("in").column("x").tolist() == [1, 2]


def test_repeated_text_is_expanded_a_little_at_a_time(project, monkeypatch):
    monkeypatch.setattr(row_groups, "_WHOLE_BYTES", 40_000)
    monkeypatch.setattr(row_groups, "_BATCH_BYTES", 20_000)
    sizes, typed = [], Typer.typed
    monkeypatch.setattr(Typer, "typed", lambda *given: sizes.append(len(given[1])) or typed(*given))
    texts = [""] * 300 + ["a" * 1000, None, "b" * 1000] * 300
    pq.write_table(pa.table({"text": texts}), project.root / "in.parquet")
    assert project.build("in.parquet", format="parquet").table() == {"text": texts}
    assert max(sizes) < 340
