import gzip

import pytest

ROWS = [["Malmö", "61", "896.72"], ["Köln", "23", "1301.38"], ["León", "22", "442.9"]] * 3
VALUES = [[float(cell) for cell in row[1:]] for row in ROWS]
HEADER = ["town", "age", "spend"]


def spell(delimiter=",", newline="\n", cell="{}"):
    lines = (delimiter.join(map(cell.format, row)) for row in [HEADER, *ROWS])
    return newline.join(lines) + newline


SPELLINGS = {
    "plain": spell(),
    "semicolons": spell(";"),
    "tabs": spell("\t"),
    "pipes": spell("|"),
    "padded pipes": spell(" | "),
    "aligned": spell(" ", cell="{:>9}"),
    "tabs and spaces": spell(" \t  "),
    "tabs that align": spell("\t").replace("Köln\t", "Köln\t\t"),
    "windows": spell(newline="\r\n"),
    "windows twice": spell(newline="\r\r\n"),
    "old mac": spell(newline="\r"),
    "no last newline": spell().rstrip(),
    "quoted": spell(cell='"{}"'),
    "quoted after spaces": spell(", ", cell='"{}"').replace("Köln", "Köln, Deutz"),
    "quoted among spaces": spell(" ").replace("Köln", '"Bad Ems"'),
    "inch marks": spell().replace("Köln", '5" pipe'),
    "inch marks and quotes": spell().replace("Köln", '5" pipe').replace("León", '"a, ""b"""'),
    "a space after a quote": spell().replace("Köln", '"Köln, Deutz" '),
    "lists of tags": spell().replace("ö", "|o|").replace("ó", "|o|"),
    "a long last row": spell() + "\n" * 200 + ",,,,,,\n",
    "apostrophes": spell().replace("Köln", "'t Zand"),
    "newline in a cell": spell().replace("Köln", '"a\nb"'),
    "nul": spell().replace("León", "León\0"),
    "decimal comma": spell(";").replace(".", ","),
    "decimal comma, tabs": spell("\t").replace(".", ","),
    "decimal comma, spaces": spell(" ").replace(".", ","),
    "trailing delimiter": spell(newline=",\n"),
    "trailing delimiter below the header": spell(newline=",\n").replace(",\n", "\n", 1),
    "excel's hint": "sep=;\n" + spell(";"),
    "commas in the title": "Sales, by town, 2024\n" + spell(" "),
    "utf-8 with a mark": spell().encode("utf-8-sig"),
    "utf-16": spell("\t").encode("utf-16"),
    "cp1252": spell(";").encode("cp1252"),
    "gzip": gzip.compress(spell().encode()),
}


@pytest.mark.parametrize("contents", SPELLINGS.values(), ids=SPELLINGS)
def test_every_spelling_gives_the_same_features(find, contents):
    found = find(contents)
    assert (found.names, found.values.tolist()) == (["age", "spend"], VALUES)
    assert list(found.left_out) == ["town"]


@pytest.mark.parametrize(
    ("contents", "name"),
    [
        ("1.5\n7\n2.5\n", "column_1"),
        ("total spend\n1.5\n7\n2.5\n", "total spend"),
        ("spend\n1,5\n7\n2,5\n", "spend"),
        ('spend\n"1,5"\n7\n"2,5"\n', "spend"),
        ("spend, in euros\n1.5\n7\n2.5\n", "spend, in euros"),
    ],
)
def test_a_single_column_is_not_split(find, contents, name):
    found = find(contents)
    assert (found.names, found.values.tolist()) == ([name], [[1.5], [7], [2.5]])


def test_two_whole_numbers_are_two_columns_unless_the_comma_is_said_to_be_decimal(find):
    assert find("1,5\n7,25\n").values.tolist() == [[1, 5], [7, 25]]
    assert find("1,5\n7,25\n", decimal=",").values.tolist() == [[1.5], [7.25]]


def test_commas_within_numbers_do_not_split_aligned_columns(find):
    assert find(" 61  896,72\n 23  301,5\n").values.tolist() == [[61, 896.72], [23, 301.5]]
    assert find(" 61  1,896.5\n 23  2,301.5\n").values.tolist() == [[61, 1896.5], [23, 2301.5]]


def test_aligned_numbers_may_be_followed_by_a_tab_and_a_name(find):
    found = find('18.5   8  307.\t"a b"\n15.25  6  350.\t"c"\n9.0    8  318.\t"d e f"\n')
    assert found.values.tolist() == [[18.5, 8, 307], [15.25, 6, 350], [9, 8, 318]]


def test_empty_cells_between_tabs_stay_in_their_columns(find):
    values = find("a\tb\tc\n1\t\t3\n\t5\t6\n7\t8\t\n2\t\t1\n").values
    assert str(values.tolist()[:3]) == "[[1.0, nan, 3.0], [nan, 5.0, 6.0], [7.0, 8.0, nan]]"


def test_lines_count_blank_ones_and_those_within_cells(read):
    assert read('\na,b\n"x\ny",1\n\nz,2\n').lines.tolist() == [3, 6]


def test_a_quote_that_never_closes_is_refused_with_its_line(read):
    with pytest.raises(ValueError, match="line 3: a quotation mark"):
        read('a,b\nx,1\n"y,2\nz,3\n')


def test_a_decimal_comma_beside_text_is_no_delimiter(read):
    assert read("Bo Lee\t42,58\nAnn\t10,96\nCy\t97,17\n").cells.row(0) == ("Bo Lee", "42,58")


def test_delimiters_that_fit_alike_are_refused(read):
    with pytest.raises(ValueError, match="may each separate the fields"):
        read("1;a|2\n3;b|4\n5;c|6\n")


def test_a_named_encoding_and_delimiter_win(read):
    table = read("a:b\nBogotà:1\n".encode("cp1252"), encoding="cp1252", delimiter=":")
    assert table.cells.rows() == [("Bogotà", "1")]


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        (b"", "is empty"),
        (b" \n\n", "is empty"),
        (b",,\n,,\n", "is empty"),
        (bytes(range(256)) * 9, "--encoding"),
        (b'[{"a": 1}]', "is JSON"),
        (b"PAR1\0\0\0", "is damaged"),
        (b"PK\x03\x04\0\0", "is damaged"),
        (gzip.compress(b"1,2\n" * 99, mtime=0)[:-9], "is damaged"),
    ],
)
def test_what_is_no_table_is_named(read, contents, message):
    with pytest.raises(ValueError, match=message):
        read(contents)
