"""Where quoted cells lie, against a reader that takes one byte at a time."""

from hypothesis import given, settings
from hypothesis import strategies as st

from zeromean.readers.tables import quoting

LINES = st.text('""",,\n\na ', max_size=40).map(lambda text: f"{text}\n".encode())


def inside_after_each_byte(data, inside):
    state, states = "inside" if inside else "start", []
    for character in data.decode():
        if state == "inside":
            state = "closed" if character == '"' else "inside"
        elif character == '"':
            state = "plain" if state == "plain" else "inside"
        elif character in ",\n":
            state = "start"
        elif not (character == " " and state == "start"):
            state = "plain"
        states.append(state == "inside")
    return states


def row_starts(data, inside):
    states = inside_after_each_byte(data, inside)
    return [at + 1 for at, byte in enumerate(data) if byte == ord("\n") and not states[at]]


def test_a_few_lines_at_each_end_tell_what_the_whole_would(monkeypatch):
    monkeypatch.setattr(quoting, "_FEW_BYTES", 6)

    @settings(max_examples=500)
    @given(LINES)
    def check(data):
        assert quoting.ends_inside(data, ",") == tuple(inside_after_each_byte(data, way)[-1] for way in (False, True))
        assert quoting.first_row_from_inside(data, ",") == next(iter(row_starts(data, True)), None)

    check()


CELLS = st.sampled_from(['"a"', '"a,""b"', '""', "a" * 30, '"a\nb"', '5" nail', ' "a"', '"'])


@settings(max_examples=500)
@given(st.lists(st.lists(CELLS, min_size=1, max_size=4), min_size=1, max_size=8))
def test_the_quick_proof_passes_plain_quoting_and_never_a_line_break_in_a_cell(rows):
    data = "".join(",".join(row) + "\n" for row in rows).encode()
    if len(row_starts(data, False)) < data.count(b"\n"):
        assert not quoting.close_on_their_lines(data, ",")
    elif not {'5" nail', ' "a"', '"'}.intersection(cell for row in rows for cell in row):
        assert quoting.close_on_their_lines(data, ",")


def test_a_quote_far_behind_a_word_opens_no_cell():
    assert not len(quoting.Quotes.find(b"5" + b" " * 1000 + b'"\n', ",").opens)
