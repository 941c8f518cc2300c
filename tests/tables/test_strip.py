"""`strip` takes currencies, units and flags off numbers, and the errors that call for it can be pasted."""

import re

import pytest
import yaml

import zeromean

FLAGGED = "place,a,b\nAL,1700,2850 d\nAT,:,36280\nBE,29890 p,: c\nBG,2990,5120\nCH,51950,58310\nCY,10,20 ep\n"


@pytest.mark.parametrize(
    ("cells", "strip", "values"),
    [
        (["$5", "-$1.50", "$-2", "$ 1,200.25"], "$", [5, -1.5, -2, 1200.25]),
        (["12 kg", "3,5kg", "7"], "kg", [12, 3.5, 7]),
        (["44.6#", "3.0*#", "1e3", "2 e", "NA"], ["*", "#", "e"], [44.6, 3, 1000, 2, None]),
        (["80 m2", "92\u00a0m2"], "m2", [80, 92]),
        (["5 \\d", "6 (est.)"], ["\\d", "(est.)"], [5, 6]),
    ],
)
def test_numbers_lose_their_affixes(read, cells, strip, values):
    assert read("n;x\n" + "".join(f"1;{cell}\n" for cell in cells), strip=strip, header=True)["x"] == values


@pytest.mark.parametrize("block", [64, 1 << 20])
def test_a_column_of_text_stays_as_typed(read, small_blocks, block):
    small_blocks(block)
    flats = ["5 b"] * 30 + ["top floor"] * 31
    assert read("n,flat\n" + "".join(f"1 b,{flat}\n" for flat in flats), strip="b") == {"n": [1] * 61, "flat": flats}


def test_an_affix_alone_is_no_gap(refusal):
    assert "this cell is 'p'" in refusal("n,x\n1,2 p\n1,3\n1,p\n", strip="p")


@pytest.mark.parametrize("affix", ["-", "0", ".", ""])
def test_no_part_of_a_number_can_be_stripped(refusal, affix):
    assert "`strip` takes texts such as $ or kg" in refusal("x\n1\n", strip=[affix])


def printed_options(message):
    return yaml.safe_load("\n".join(re.findall(r"give load `(.*)`", message)))


def test_one_answer_mends_all_flags_and_gaps(read, refusal):
    assert read(FLAGGED + "DE,1,2\n", **printed_options(refusal(FLAGGED + "DE,1,2\n"))) == {
        "place": ["AL", "AT", "BE", "BG", "CH", "CY", "DE"],
        "a": [1700, None, 29890, 2990, 51950, 10, 1],
        "b": [2850, 36280, None, 5120, 58310, 20, 2],
    }


def test_a_printed_marker_spares_the_text_that_is_spelled_alike(read, refusal):
    table = "sauce,x\nnone,1\nhot,none\nmild,2\nhot,3\n"
    assert read(table, **printed_options(refusal(table))) == {
        "sauce": ["none", "hot", "mild", "hot"],
        "x": [1, None, 2, 3],
    }


@pytest.mark.parametrize("cell", ["3K", "(5)", "5-", "<5"])
def test_what_changes_the_value_is_not_offered(refusal, cell):
    assert "strip" not in refusal(f"n,x\n1,1\n1,2\n1,{cell}\n")


def test_two_units_in_a_column_get_no_offer(read, project):
    read("n,length\n1,90 min\n2,80 min\n3,85 min\n")
    assert "set `strip: [min]`" in project.summary
    read("n,length\n1,90 min\n2,80 min\n3,2 Seasons\n")
    assert "'2 Seasons'" in project.summary and "strip" not in project.summary


def test_serving_strips_as_the_build_did(declare):
    project = declare("n,price\n1,$2\n2,$4\n", "fit-stats", {"normalize": {"method": "min-max"}}, strip="$")
    project.run("build")
    transform = zeromean.Transform.load(project.out)
    assert transform.apply({"n": 1, "price": "$3"})["price"] == 0.5
