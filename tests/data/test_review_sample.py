"""A sample among the decisions of a review."""

from wavesmith.data.formats.decisions import decisions_path, decisions_table, read_review
from wavesmith.data.review_sample import draw_more, drawn_rows, sample_of
from wavesmith.files import write_csv


def write_events(path, count):
    rows = [["a.wav", n, n + 1, ("owl", "wren")[n % 2], n / 100, "/a.wav"] for n in range(count)]
    write_csv(path, ["path", "start", "end", "label", "confidence", "source_path"], rows)


def test_a_stored_sample_grows_and_is_void_once_its_table_changes(tmp_path):
    table = tmp_path / "events.csv"
    write_events(table, 60)
    review = read_review(table)
    review.decisions |= draw_more(review, 6, "owl")
    first = drawn_rows(review)
    review.decisions |= draw_more(review, 14)
    drawn = drawn_rows(review)
    assert drawn[:6] == first and len(drawn) == 20 and not any(index % 2 for index in first)
    review.decisions = {index: own._replace(verdict="yes") for index, own in review.decisions.items()}
    relabelled = review.decisions[first[0]]
    review.decisions[first[0]] = relabelled._replace(row=relabelled.row._replace(label="wren"))
    write_csv(decisions_path(table), *decisions_table(review))
    sample = sample_of(read_review(table))
    assert sample.size == 20 and sample.precision(label="owl").precision < sample.precision(label="wren").precision == 1
    write_events(table, 80)
    review = read_review(table)
    assert sample_of(review).size == 0
    review.decisions |= draw_more(review, 5)
    assert len(drawn_rows(review)) == 5
