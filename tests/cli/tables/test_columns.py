import numpy as np
import pytest


def column(*cells, delimiter="\t"):
    quoted = (f'"{cell}"' for cell in cells)
    return f"name{delimiter}x\n" + "".join(f"a{delimiter}{cell}\n" for cell in quoted)


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1e3", "+2", ".5", " 4. "], [1000, 2, 0.5, 4]),
        (["1,234.5", "12", "1,000,000", "12,34,567"], [1234.5, 12, 1e6, 1234567]),
        (["1.234,5", "12", "1.000", "1,5E-1"], [1234.5, 12, 1000, 0.15]),
        (["1.234.567", "2.000"], [1234567, 2000]),
        (["1\u00a0234,5", "1 000", "0,125"], [1234.5, 1000, 0.125]),
        (["1'234.5", "7"], [1234.5, 7]),
        (["$1,200.50", "-$3", "$-4", "($5)", "$ (6)", "0"], [1200.5, -3, -4, -5, -6, 0]),
        (["12,5 €", "−3 €", "4"], [12.5, -3, 4]),
        (["EUR 12.5", "EUR 3"], [12.5, 3]),
        (["12.5 EUR", "3 EUR"], [12.5, 3]),
        (["12%", "7.5 %", "0"], [12, 7.5, 0]),
        (["5-", "(2.5)", "3"], [-5, -2.5, 3]),
        (["12 kg", "7.5 kg", "3kg"], [12, 7.5, 3]),
        (["1.234", "2.5"], [1.234, 2.5]),
        (["1.234", "2.500"], [1.234, 2.5]),
    ],
)
def test_numbers_are_read_as_people_type_them(find, cells, values):
    assert find(column(*cells)).values[:, 0].tolist() == values


@pytest.mark.parametrize("cells", [["£12.5", "£1,003"], ["12,5\u00a0€", "1\u00a0003\u00a0€"]])
def test_currencies_in_a_windows_code_page(find, cells):
    assert find(column(*cells).encode("cp1252")).values[:, 0].tolist() == [12.5, 1003]


@pytest.mark.parametrize("word", ["", " ", "NA", "n/a", "NaN", "null", "?", "-", "#DIV/0!", "\\N"])
def test_spellings_of_a_missing_value(find, word):
    assert np.isnan(find(column("1", word, "5.5")).values[:, 0]).tolist() == [False, True, False]


def test_more_spellings_can_be_added(find):
    found = find(column("1", "Unknown", "-999.0", "inf", "2"), na=("unknown", "-999", "inf"))
    assert np.isnan(found.values[:, 0]).tolist() == [False, True, True, True, False]


def test_another_column_settles_an_ambiguous_number(find):
    assert find("a;b\n1.234;0,5\n2.000;7\n").values[:, 0].tolist() == [1234, 2000]
    assert find("a;b\n1,234;0,5\n2,000;7\n").values[:, 0].tolist() == [1.234, 2]
    assert find("a;b\n1,234;0.5\n2,000;7\n").values[:, 0].tolist() == [1234, 2000]


def test_a_comma_in_a_comma_separated_number_is_for_thousands(find):
    assert find(column("1,234", "900", delimiter=",")).values[:, 0].tolist() == [1234, 900]


@pytest.mark.parametrize(
    ("cell", "point", "comma"), [("1.234", 1.234, 1234), ("1,234", 1234, 1.234)]
)
def test_a_number_that_reads_two_ways_needs_the_flag(find, cell, point, comma):
    contents = column("7", cell, delimiter=";")
    with pytest.raises(ValueError, match=f"line 3: '{cell}' in column 'x'.*--decimal"):
        find(contents)
    assert [find(contents, decimal=mark).values[1, 0] for mark in ".,"] == [point, comma]


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["1", "twelve", "3"], "line 3: 'twelve' in column 'x' is not a number"),
        (["1.5", "2.5", "3,5"], "line 4: '3,5' .* not a number with a decimal point"),
        (["1", "2", "-inf"], "line 4: '-inf' in column 'x' is infinite"),
        (["$1", "$2", "€3"], "line 4: '€3' .* another unit"),
        (["10%", "0.2", "30%"], "line 3: '0.2' .* another unit"),
        (["1 kg", "2 kg", "3 g"], "line 4: '3 g'"),
        (["1"] * 5000 + ["1O"] + ["2"] * 5000, "line 5002: '1O'"),
        (["NA"] * 5000 + ["oops", "1", "2"], "line 5002: 'oops'"),
    ],
)
def test_what_is_no_number_among_numbers_is_refused_with_its_line(find, cells, message):
    with pytest.raises(ValueError, match=message):
        find(column(*cells))


def test_flags_are_zero_and_one_when_asked_for(find):
    contents = "x,member\n1.5,Yes\n2,no\n3,TRUE\n"
    assert find(contents).left_out == {"member": "true/false"}
    assert find(contents, ["member"]).values[:, 0].tolist() == [1, 0, 1]


def test_text_that_is_asked_for_is_a_category_but_a_date_is_refused(find):
    assert find("name,x\nb,1\na,2\n", ["name"]).values.tolist() == [[0, 1], [1, 0]]
    with pytest.raises(ValueError, match="line 2: '2024-01-02' in column 'day' is not a number"):
        find("day,x\n2024-01-02,1\n2024-01-03,2\n", ["day"])


def test_vectors_typed_as_text(find):
    found = find('doc,x,e\na,1,"[0.5, 1e-1]"\nb,2,\nc,4,[-3 4]\n')
    assert found.names == ["e[0]", "e[1]"]
    np.testing.assert_array_equal(found.values, [[0.5, 0.1], [np.nan, np.nan], [-3, 4]])
    with pytest.raises(
        ValueError, match="line 4: column 'e' has 1 numbers, where most rows have 2"
    ):
        find("e;x\n[1 2];1\n[3 4];2\n[5];3\n")


def test_a_dash_beside_a_currency_is_an_accountants_zero(find):
    assert find("a,b\nx, $ 12.50 \ny, $ -   \nz, $ (3.00)\n").values.tolist() == [[12.5], [0], [-3]]


def test_points_that_may_group_thousands_between_tabs_are_not_guessed(find):
    contents = "a\tb\nx\t812\ny\t1.250\nz\t13.078\n"
    with pytest.raises(ValueError, match="--decimal"):
        find(contents)
    assert find(contents + "w\t2.5\n").values[1] == 1.25
