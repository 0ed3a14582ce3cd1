import datetime
import io

import numpy as np
import openpyxl
import polars as pl
import pytest

from gpukmeans.cli.tables import workbook, writing

DAY = datetime.datetime(2024, 1, 2)
TABLE = [["zip", "note", "day", "x"]] + [[501, "a", DAY, x] for x in (1.234, 2, 3.5, 9)]


def xlsx(edit=None, **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        page = book.create_sheet(title)
        for row in rows:
            page.append(row)
    if edit:
        edit(book)
    file = io.BytesIO()
    book.save(file)
    return file.getvalue()


def write(tmp_path, table):
    n = table.cells.height
    added = writing.results(np.arange(n), np.ones(n))
    writing.write_table(str(tmp_path / "o.xlsx"), table, added, added.clear)
    return openpyxl.load_workbook(tmp_path / "o.xlsx")


def test_a_table_below_a_title_and_beside_empty_columns(find):
    rows = [["Title"], [], *([None, *row] for row in TABLE), [None, "Total", None, None, 15.734]]
    found = find(xlsx(data=rows))
    assert (found.names, found.values[:, 0].tolist()) == (["x"], [1.234, 2, 3.5, 9])
    assert found.left_out == {"zip": "id", "note": "text", "day": "date"}


def test_the_only_sheet_with_a_table_is_read(read):
    def hide(book):
        book["old"].sheet_state = "hidden"

    table = read(xlsx(hide, cover=[["Year", 2024]], old=TABLE, data=TABLE))
    assert table.notes == ["Read the sheet 'data'."]


def test_several_tables_need_a_choice(read):
    contents = xlsx(north=TABLE, south=TABLE)
    with pytest.raises(ValueError, match=r"'north', 'south'\. Choose one with --sheet"):
        read(contents)
    assert read(contents, sheet="South").notes == ["Read the sheet 'south'."]
    assert read(contents, sheet="1").notes == ["Read the sheet 'north'."]
    with pytest.raises(ValueError, match="--sheet east"):
        read(contents, sheet="east")


def test_a_stray_word_is_named_with_its_row(find):
    with pytest.raises(ValueError, match="row 6: 'oops' in column 'x'"):
        find(xlsx(data=[*TABLE, [1, "b", DAY, "oops"]]))


def test_a_new_workbook_has_each_cell_in_its_own_type(read, tmp_path):
    def edit(book):
        book["data"]["B3"] = "=1+1"
        book["data"]["B3"].data_type = "s"
        book["data"]["B4"] = 7

    book = write(tmp_path, read(xlsx(edit, cover=[["Hello"]], data=[["Title"], *TABLE])))
    header, first, second, *_ = book["table"].rows
    assert book.sheetnames == ["table", "clusters"]
    assert [cell.value for cell in header[4:]] == ["cluster", "distance"]
    assert [cell.value for cell in first] == [501, "=1+1", DAY, 1.234, 0, 1]
    assert (first[1].data_type, second[1].value) == ("s", 7)


def test_formulas_without_values_are_not_dropped_unasked(find):
    with pytest.raises(ValueError, match=r"'y' has no values.*never calculated"):
        find(xlsx(data=[["x", "y"], [1.5, "=A2*2"], [4, "=A3*2"]]))


def test_text_stays_text_and_numbers_become_numbers(read, tmp_path):
    text = "=A1,zip,card,x\n=1+1,00501,1234567890123456789,1.50\n#N/A\x1b,90210,7,n/a\nb,1,2,3\n"
    header, first, second, _ = write(tmp_path, read(text)).active.rows
    assert [cell.value for cell in first] == ["=1+1", "00501", "1234567890123456789", 1.5, 0, 1]
    assert [cell.value for cell in second[1:4]] == ["90210", "7", "n/a"]
    assert {header[0].data_type, first[0].data_type, second[0].data_type} == {"s"}


def test_what_a_sheet_cannot_hold_is_refused():
    with pytest.raises(ValueError, match="1,048,577 rows"):
        workbook.check_fits(pl.DataFrame({"x": np.zeros(2**20)}), "o.xlsx")
    with pytest.raises(ValueError, match="40,000 characters"):
        workbook.check_fits(pl.DataFrame({"x": ["a" * 40_000]}), "o.xlsx")
