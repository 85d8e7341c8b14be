from tilewright.cli.layout import Column, table_lines

COLUMNS = [
    Column("Problem", ["16x4096x4096 bf16 NT", "8x8x8 fp16 NN"]),
    Column("Kernel", ["catlass.optimized", ""]),
    Column("Time us", ["12.5", "3.0"], right=True),
]


def test_a_table_that_fits_has_a_line_for_each_row():
    assert list(table_lines(COLUMNS, 48, below=["Kernel"])) == [
        "Problem               Kernel             Time us",
        "------------------------------------------------",
        "16x4096x4096 bf16 NT  catlass.optimized     12.5",
        "8x8x8 fp16 NN                                3.0",
    ]


def test_a_narrow_table_moves_details_down_and_wraps_at_spaces():
    assert list(table_lines(COLUMNS, 23, below=["Kernel"])) == [
        "Problem            Time",
        "                     us",
        "-----------------------",
        "16x4096x4096 bf16  12.5",
        "NT",
        "    catlass.optimized",
        "8x8x8 fp16 NN       3.0",
    ]


def test_no_word_is_broken_or_lost_however_little_room_there_is():
    words = {word for column in COLUMNS for cell in column.cells for word in cell.split()}
    assert words <= set(" ".join(table_lines(COLUMNS, 5)).split())
