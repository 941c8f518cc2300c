"""Arrow's files and streams."""

import numpy as np
import pyarrow as pa
import pytest
from pyarrow import feather

from zeromean.readers.tables import row_groups

TABLE = pa.table({"x": [1.5, None, 3, 4, 5], "city": pa.array(["b", "a", None, "b", "07"]).dictionary_encode()})


def stream(table):
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table, max_chunksize=2)
    return sink.getvalue().to_pybytes()


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("options", [{"chunksize": 2}, {"compression": "uncompressed"}, {"version": 1}, None], ids=str)
@pytest.mark.parametrize("piece_bytes", [1, 1 << 20])
def test_every_form(project, monkeypatch, options, piece_bytes):
    monkeypatch.setattr(row_groups, "BLOCK", piece_bytes)
    path = project.add("in.feather", stream(TABLE))
    if options:
        feather.write_feather(TABLE, path, **options)
    assert project.build("in.feather", format="parquet").table() == TABLE.to_pydict()
    path.write_bytes(path.read_bytes()[:-8])
    assert project.error().startswith("in.feather: is not Feather, or is damaged or cut short")


def test_a_damaged_offset_is_refused(project):
    content = stream(pa.table({"text": ["abc", "defg"]}))
    project.add("in.arrow", content.replace(np.int32([0, 3, 7]).tobytes(), np.int32([0, 1 << 30, 7]).tobytes()))
    assert "is damaged" in project.declare("in.arrow").error()


def test_as_hugging_face_saves_it(project):
    for split, rows in [("train", TABLE), ("test", TABLE[:2])]:
        project.add(f"in/{split}/data-00000-of-00001.arrow", stream(rows))
        project.add(f"in/{split}/state.json", "{}")
    assert project.build("in", format="parquet").table("test") == TABLE[:2].to_pydict()
    project.add("in/train/cache-0123456789abcdef.arrow", stream(TABLE))
    assert "is a cache file" in project.error()
    assert project.build("in/**/data-*.arrow", format="parquet").table() == TABLE.to_pydict()
