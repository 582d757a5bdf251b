import numpy as np
import pytest

from wavesmith.data.numbers import read_numbers


def read(*cells):
    return read_numbers(cells, [f"row{number}" for number in range(len(cells))])


@pytest.mark.parametrize(
    ("cells", "values", "unit"),
    [
        (["1500", "-2.5", ".5", "1e3", "+7", "3."], [1500, -2.5, 0.5, 1000, 7, 3], ""),
        (["1,5", "0,125", "2,250", "\u22123"], [1.5, 0.125, 2.25, -3], ""),
        (["1.234,5", "2.500", "900"], [1234.5, 2500, 900], ""),
        (["1,234.5", "2,500", "1,000,000"], [1234.5, 2500, 1e6], ""),
        (["1\u00a0500", "2'000", "12 345,6"], [1500, 2000, 12345.6], ""),
        (["1.500", "2.250"], [1.5, 2.25], ""),
        (["1.5", "2,5"], [1.5, 2.5], ""),
        (["1500 rpm", "1600RPM", "1700"], [1500, 1600, 1700], "rpm"),
        (["9,8 m/s2", "1,2 m/s2"], [9.8, 1.2], "m/s2"),
        (["12%", "7.5 %"], [12, 7.5], "%"),
        (["-4 °C", "\uff12\uff10 °C"], [-4, 20], "°C"),
        (["1450 1/min"], [1450], "1/min"),
    ],
)
def test_numbers_as_people_type_them(cells, values, unit):
    found = read(*cells)
    assert (found.values.tolist(), found.unit) == (values, unit)


@pytest.mark.parametrize(
    ("cells", "cause"),
    [
        (["1,500", "2,250", "900"], "row0 has '1,500', which may be 1500 or 1.500"),
        (["950", "1.500"], "row1 has '1.500', which may be"),
        (["1.25", "1,500"], "which may be"),
        (["900 Hz", "1.2 kHz"], "several units: Hz, kHz"),
        (["5 mW", "5 MW"], "several units"),
        (["900", "1.2k"], "row1 has '1.2k', and other rows have no unit"),
        (["10", "12", "1O"], "row2 has '1O'"),
        (["1e400"], "too large"),
        *((["1", cell], "row1 .* not a number") for cell in ("fast", "3-5", "<5", "1:30", "2024-01-05", "1;2", "inf")),
        *((["1", cell], "row1 .* not a number") for cell in ("1.2.3", "5 ft 3", "1/2", "10 to 20", "2x3", "1 to 3")),
    ],
)
def test_a_doubtful_number_is_refused(cells, cause):
    with pytest.raises(ValueError, match=cause):
        read(*cells)


@pytest.mark.parametrize("marks", [",.", ".,", " ,", "'."])
def test_any_formatted_column_reads_back_and_so_does_its_plain_form(marks):
    random = np.random.default_rng(0)
    values = (random.normal(size=300) * 10.0 ** random.integers(-1, 8, 300)).round(3).tolist()
    assert read(*(f"{value:,.3f}".translate(str.maketrans(",.", marks)) for value in values)).values.tolist() == values
    assert all(read(repr(value)).values[0] == value for value in values)
