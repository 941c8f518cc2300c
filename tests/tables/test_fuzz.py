"""Our own parsing code against Python's csv module and float, on seeded random text."""

import csv
import io
import random
import re
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pytest

from zeromean.readers.tables import numbers, textfile
from zeromean.readers.tables.cells import Typer, TypeRequest
from zeromean.readers.tables.dialect import Dialect
from zeromean.readers.tables.piece import Stamped
from zeromean.readers.tables.quoting import NEWLINE, Quotes
from zeromean.readers.tables.segments import Block, cut, scan
from zeromean.readers.tables.tidy import row_lines, tidy


def parsed(text, **options):
    """Each row with the line, from 0, on which it starts."""
    reader, rows, line = csv.reader(io.StringIO(text, newline="\n"), **options), [], 0
    for row in reader:
        rows.append((line, row))
        line = reader.line_num
    return rows


def noise(dice, length):
    return "".join(dice.choices(["a", ",", '"', '""', "\n", "\r\n"], [4, 3, 3, 1, 2, 1], k=length)) + "\n"


def random_cell(dice):
    return "".join(dice.choices(["a", "é", ",", ";", '"', "\n", "\r\n", " "], k=dice.randrange(5))).join("<>")


def test_quotes_end_rows_where_csv_does():
    dice = random.Random(0)
    for _ in range(1500):
        text, inside = noise(dice, dice.randrange(30)), dice.random() < 0.5
        data = text.encode()
        ends = Quotes.find(data, ",", inside).outside(np.frombuffer(data, np.uint8), NEWLINE)
        # A further row starts only if the text ends outside quotes.
        starts = [line for line, _ in parsed('"' * inside + text + "a\n")][1:]
        assert [data.count(b"\n", 0, end + 1) for end in ends] == starts, (text, inside)


@pytest.mark.parametrize("delimiter", [",", ";", "\t"])
def test_tidy_restores_the_rows_and_keeps_their_lines(delimiter):
    dice, padding = random.Random(1), ["", "", " ", "  " if delimiter == "\t" else " \t"]

    def written(cell):
        quoted = '"' + cell.replace('"', '""') + '"' if re.search('[,;"\n]', cell) or dice.random() < 0.3 else cell
        return dice.choice(padding) + quoted + dice.choice(padding)

    for _ in range(200):
        width, text, good, misfits = dice.randint(2, 4), "", [], []
        for _ in range(dice.randrange(1, 7)):
            text += dice.choice(["", "", "\n", " \r\n", delimiter * dice.randrange(6) + "\n"])
            row = [random_cell(dice) for _ in range(width + dice.choice([0, 0, 0, -1, 1]))]
            fits = len(row) == width
            (good if fits else misfits).append((text.count("\n"), row if fits else len(row)))
            text += delimiter.join(map(written, row)) + delimiter * dice.randrange(3 if fits else 1)
            text += dice.choice(["\n", "\r\n"])
        result = tidy(text.encode(), delimiter, width)
        assert [each for each in parsed(result.data.decode(), delimiter=delimiter) if each[1]] == good, text
        assert list(map(tuple, result.misfits)) == misfits, text
        assert row_lines(result.data, delimiter).tolist() == [line for line, _ in good], text


def test_segments_hold_whole_rows_at_any_block_size(tmp_path, small_blocks):
    dice, path, cuts = random.Random(2), tmp_path / "in.csv", 0
    for _ in range(150):
        text = "h\n" + noise(dice, 60)
        path.write_bytes(text.encode())
        small_blocks(block := dice.randint(3, 40))
        file = textfile.TextFile(
            Stamped("in.csv", str(path), (len(text), "")), Dialect(",", ("h",), 2, 1), 2, len(text), None
        )
        scans = [scan(Block(file, at)) for at in range(0, len(text), block)]
        segments = list(cut(file, scans, dice.randint(1, 2)))
        assert all(before.stop == after.start for before, after in pairwise(segments))
        rows = [(each.lines + line, row) for each in segments for line, row in parsed(text[each.start : each.stop])]
        assert rows == parsed(text)[1:], (text, block)
        cuts += len(segments) - 1
    assert cuts > 150  # the cases did get cut


@pytest.mark.parametrize("block", [16, 17, 23, 64, 1 << 20])
def test_cells_with_line_breaks_survive_a_build(read, small_blocks, block):
    small_blocks(block)
    dice, file = random.Random(block), io.StringIO(newline="")
    notes = [random_cell(dice) + "\r\n" * (at % 3) for at in range(25)]
    csv.writer(file).writerows([("x", "note"), *enumerate(notes)])
    assert read(file.getvalue()) == {"x": list(range(25)), "note": notes}


def test_a_quoted_crlf_at_the_end_of_arrows_block(read):
    notes = ["\r\n" * 50 + "a" * (at % 2) for at in range(12_000)]
    assert read("x,note\n" + "".join(f'1,"{note}"\n' for note in notes))["note"] == notes


def typed(cells, decimal, point_is_decimal=False):
    return Typer(point_is_decimal).typed(pa.array(cells), TypeRequest("number", decimal, True), (), declared=False)


@pytest.mark.parametrize("point_is_decimal", [False, True])
def test_a_number_is_what_float_takes(point_is_decimal):
    dice = random.Random(3)
    for _ in range(1200):
        cell = "".join(dice.choices("0123456789.-+ex", k=dice.randint(1, 5)))
        try:
            expected = float(cell)
        except ValueError:
            expected = None
        result = typed([cell], ".", point_is_decimal)
        assert result.cells.to_pylist() == [expected], cell
        assert (result.bad is not None) == (expected is None), cell


@pytest.mark.parametrize(("decimal", "thousands"), [".,", ",.", ", ", ".'", ",\u00a0"])
def test_formatted_numbers_come_back(decimal, thousands):
    dice = random.Random(4)
    values = [round(dice.uniform(-1, 1) * 10 ** dice.randrange(12), dice.randrange(4)) for _ in range(300)]
    cells = [f"{value:,}".translate({ord(","): thousands, ord("."): decimal}) for value in values]
    assert typed(cells, decimal).cells.to_pylist() == values
    assert [numbers.value(cell, decimal) for cell in cells] == values


def test_misplaced_marks_are_no_number():
    assert typed(["1,23", "1,2345", "0,123", ",123", "1.2.3", "1 2", "1_000", "--1", "1,234,5"], ".").bad.all()
