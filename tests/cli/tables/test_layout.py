import numpy as np
import pytest

HEADER = "town,age,spend\n"
BODY = "Lund,61,896.5\nBonn,23,301.25\nLeon,22,442\nLund,45,2381\nBonn,68,872\nLeon,25,289\n"
VALUES = [[61, 896.5], [23, 301.25], [22, 442], [45, 2381], [68, 872], [25, 289]]
FIRST, REST = BODY[:29], BODY[29:]

LAYOUTS = {
    "title": "Customers\n\n" + HEADER + BODY,
    "padded title": '"Customers, 2024",,\n,,\n' + HEADER + BODY,
    "wide title": "a,long,line,of,many,words\n" + HEADER + BODY,
    "details": "Exported,2024-01-02\nRows,6\n\n" + HEADER + BODY,
    "comments": "# made by a program, today, at noon\n# version 2\n" + HEADER + BODY,
    "comment among rows": HEADER + FIRST + "# checked up to here\n" + REST,
    "fence": "```csv\n" + HEADER + BODY + "```\n",
    "group names": ",Figures,\n" + HEADER + BODY,
    "repeated group names": "Who,Figures,Figures\n" + HEADER + BODY,
    "units": HEADER + ",years,EUR\n" + BODY,
    "units for all": HEADER + "name,years,EUR\n" + BODY,
    "no units": HEADER + ",-,-\n" + BODY,
    "one unit": HEADER + ",,(EUR)\n" + BODY,
    "blank rows": HEADER + FIRST + "\n,,\n  \n" + REST + ",,\n\n",
    "header again": HEADER + FIRST + HEADER + REST,
    "total": HEADER + BODY + "Total,244,5181.75\n",
    "total of one column": HEADER + BODY + "Grand total:,,5181.75\n",
    "total without a label": HEADER + BODY + ",244,5181.75\n",
    "total in another language": HEADER + BODY + "Yhteensä,244,5181.75\n",
    "total first": HEADER + "Total,244,5181.75\n" + BODY,
    "subtotal": HEADER + FIRST + "Subtotal,,1197.75\n" + REST,
    "mean": HEADER + BODY + "Average,40.67,863.63\n",
    "statistics": HEADER + BODY + "Min,22,289\nMax,68,2381\nStd Dev,20.4,790.9\nCount,6,6\n",
    "pandas margins": HEADER + BODY + "All,40.666667,863.625\n",
    "groups": HEADER + FIRST + "A Total,84,1197.75\n" + REST + "B Total,160,3984\n",
    "subtotals": HEADER + FIRST + "Subtotal,84,1197.75\n" + REST + "Subtotal,160,3984\n",
    "weighted mean": HEADER + BODY + "Weighted average,,901\n",
    "total of more rows": HEADER + BODY + "Total (all towns),,9000\n",
    "rule": HEADER + "----+---+-----\n" + BODY,
    "total and footnote": HEADER + BODY + "Total,244,5181.75\n\nSource: our own records\n",
}


@pytest.mark.parametrize("contents", LAYOUTS.values(), ids=LAYOUTS)
def test_only_the_data_rows_are_features(find, contents):
    found = find(contents)
    assert (found.names, found.values.tolist()) == (["age", "spend"], VALUES)


def test_rows_that_are_not_data_are_kept_and_reported(read):
    table = read("Customers\n" + HEADER + BODY + "Total,244,5181.75\n")
    assert table.is_data.tolist() == [True] * 6 + [False]
    assert [note.rpartition(": ")[2] for note in table.notes] == ["line 1.", "line 9."]


@pytest.mark.parametrize("row", ["Total,30,700\n", "Sum Ting,30,700\n", "Oslo,244,700\n"])
def test_a_row_that_only_resembles_a_total_is_data(read, row):
    assert read(HEADER + BODY + row).is_data.all()


def test_a_total_in_a_column_of_ids_is_no_stray_word(find):
    assert find("id,x\n1,5\n2,7\n3,4\nTotal,16\n").values.tolist() == [[5], [7], [4]]


@pytest.mark.parametrize(
    ("contents", "header"),
    [
        ("1,2\n1,4\n10,2\n", None),
        ("0,1\n1,0\n5,5\n", None),
        ("1,2,3,4\n5,6,7,8\n9,10,11,12\n", None),
        ("2001,2005\n2003,2004\n1999,2010\n", None),
        ("a,1.5\nb,2.5\nc,4\n", None),
        ("1.5,,3\n4,5,6\n7,8,9\n", None),
        ("NA,NA\n4,5\n7,8\n", None),
        ("0,1\n0.5,1.5\n2.5,3.5\n", ["0", "1"]),
        (",0,1\n0,5,7\n1,2,9\n", ["", "0", "1"]),
        ("land,2019,2020\na,5,7\nb,2,9\n", ["land", "2019", "2020"]),
        ("s,400,402,404,406\na,5,7,1,1\nb,2,9,4,4\n", ["s", "400", "402", "404", "406"]),
        ("id,x,2020\n7,5,7\n9,2,9\n", ["id", "x", "2020"]),
        ("x,y,\n1,2,3\n3,4,9\n", ["x", "y", ""]),
        ("1,2,\n3,4,9\n5,1,\n7,7,\n", None),
        ("t,1,2,3\na,0.5,0.2,0.1\nb,1.5,0.1,0.7\n", ["t", "1", "2", "3"]),
        ("1,2\n1.5,1.8\n5.0,8.0\n", None),
        ("Na,K\n1,2\n3,4\n", ["Na", "K"]),
        ("# x y\n1 2\n3 4\n", ["x", "y"]),
        ("# x,y\n1,2\n3,4\n", ["# x", "y"]),
        ('"x" "y"\n"1" 5 2\n"2" 3 4\n', ["", "x", "y"]),
        ('"x","y"\n"Fiat",5,2\n"Volvo",3,4\n', ["", "x", "y"]),
        ("Heights\n\nx\n1\n5\n3\n", ["x"]),
        ("Exported,today\nRows,3\n\nx,y\n1,2\n3,4\n9,9\n", ["x", "y"]),
    ],
)
def test_the_header_is_told_from_data(read, contents, header):
    table = read(contents)
    assert table.header == header
    assert header or table.cells.height == contents.count("\n")


@pytest.mark.parametrize(
    "remarks",
    [
        "# Exported: today\n# Source: lab\n",
        "# a comment of more words than there are columns\n",
        "#by hand\n",
        "# run 7 of 12\n",
        "% from MATLAB\n",
        "Lab report\n\n",
        "Readings from the lab in 2024\n\n",
    ],
)
@pytest.mark.parametrize("header", ["", "x y z\n", "# x y z\n"])
def test_remarks_above_spaced_columns_are_not_names(read, find, remarks, header):
    contents = remarks + header + "61 896 6\n23 301 11\n22 442 12\n"
    assert find(contents).values.tolist() == [[61, 896, 6], [23, 301, 11], [22, 442, 12]]
    table = read(contents)
    assert table.header == (header.split()[-3:] or None)
    assert table.notes[0].startswith("Skipped above the table: line 1")


def test_a_short_first_row_above_a_blank_line_is_no_title(read):
    with pytest.raises(ValueError, match="line 1 has 2 fields"):
        read("61 NA\n\n23 301 11\n22 442 12\n")


def test_the_header_can_be_named_or_denied(read):
    assert read("7,9\n1,2\n3,4\n", header=1).header == ["7", "9"]
    assert read("2019,2020\n1,2\n", header=0).cells.height == 2
    with pytest.raises(ValueError, match="--header 9: that line"):
        read("a\n1\n", header=9)


def test_empty_and_repeated_names_become_distinct(read):
    table = read("x, x ,,x\n1,2,3,4\n5,3,2,1\n")
    assert table.cells.columns == ["x", "x_2", "column_3", "x_3"]
    assert table.header == ["x", " x ", "", "x"]


@pytest.mark.parametrize(
    ("contents", "line"),
    [
        ("1,oops,3\n4,5,6\n7,8,9\n", 1),
        ("oops,2\n4,5\n7,8\n", 1),
        ("a,b\nx,oops\ny,5\nz,8\n", 2),
        ("a,b\noops,1\n4,5\n7,8\n", 2),
        ("a\noops\n1\n4\n", 2),
        ("a\n1\noops\n4\n", 3),
        ("a\n1\n4\noops\n", 4),
        ("a,b\n1,2\n4,5\noops,\n", 4),
    ],
)
def test_a_stray_word_is_never_taken_for_a_header_or_a_note(find, contents, line):
    with pytest.raises(ValueError, match=f"line {line}: 'oops'"):
        find(contents)


def test_a_short_row_has_missing_values(find):
    assert np.isnan(find(HEADER + BODY + "Oslo,30\n").values[-1]).tolist() == [False, True]


def test_a_blank_line_in_a_single_column_is_a_missing_value(find):
    assert np.isnan(find("x\n1\n\n5\n\n").values[:, 0]).tolist() == [False, True, False]


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        (HEADER + BODY + "Oslo,30,1,200\n", "line 8 has 4 fields, but the table has 3"),
        (HEADER + BODY * 40 + "Oslo,30,1,200\n", "line 242 has 4 fields"),
        (BODY + "Oslo,30,1,200\n", "line 7 has 4 fields"),
        (HEADER + BODY.replace("\n", ",5\n"), "line 2 has 4 fields"),
        ("1 2 3\n4 6\n7 8 9\n1 1 1\n", "line 2 has 2 fields"),
        ("x,y\n1,5,7\n2,5,3\n3,5,1\n", "line 2 has 3 fields"),
        (HEADER, "a header but no rows"),
    ],
)
def test_rows_whose_values_may_have_slid_are_refused(read, contents, message):
    with pytest.raises(ValueError, match=message):
        read(contents)


def test_a_category_named_like_a_total_is_data_even_beside_a_gap(read):
    assert read("grade,town,x\n" + "Average,a,5\nGood,b,9\n" * 3 + "Average,,7\n").is_data.all()


@pytest.mark.parametrize("name", ["Total Ltd", "Energie Total", "Average Joe", "Max", "# 1 Pizza"])
def test_a_name_like_a_label_is_data_even_beside_a_gap(read, name):
    firms = BODY.replace(",", ",x,")
    row = f"{name},,30,x,700\n"
    for body in (row + firms, firms + row + firms, firms + row):
        assert read("name,a,age,b,spend\n" + body).is_data.all()


def test_a_total_includes_a_firm_named_total(read):
    table = read(HEADER + BODY + "Total Ltd,30,700\nTotal,274,5881.75\n")
    assert table.is_data.tolist() == [True] * 7 + [False]


def test_small_numbers_that_happen_to_add_up_are_data(read):
    assert read("x,y\n1,0\n0,1\n1,1\n1,2\n2,1\n0,0\n5,5\n").is_data.all()
