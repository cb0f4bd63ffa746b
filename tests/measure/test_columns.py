from nbhelpers.scan.columns import Column


def test_texts_stay_whole_when_longer_ones_arrive_and_the_column_grows():
    column = Column(None, 4)
    column.set_texts([2, 0], [b"a\0", b"$"])
    before = column.selected([0, 2])
    column.grow(6)
    column.set_texts([5, 0], [("猫" * 60).encode(), b""])
    assert [*map(column.text_at, range(6))] == ["", "", "a\0", "", "", "猫" * 60]
    assert [*map(before.text_at, range(2))] == ["$", "a\0"]
