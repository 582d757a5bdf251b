"""The random sample among a review's decisions."""

from wavesmith.data.formats.decisions import Decision, Draw, Review
from wavesmith.metrics.reviewed_sample import ReviewedSample, draw_sample


def drawn_rows(review: Review) -> list[int]:
    """In the order in which to hear them. There are none if the table has changed since they were drawn."""
    count = len(review.results.rows)
    draws = {index: decision.draw for index, decision in review.decisions.items() if decision.draw}
    if any(index >= count or draw.drawn_from != count for index, draw in draws.items()):
        return []
    return sorted(draws, key=draws.__getitem__)


def draw_more(review: Review, size: int, label: str | None = None) -> dict[int, Decision]:
    """The decisions to store so that the sample has `size` more rows, of one label or of all."""
    rows = review.results.rows
    labels = sample_labels(review)
    drawn = drawn_rows(review)
    taken = set(drawn)
    order = draw_sample(_scores(review), len(rows), labels)
    new = [index for index in order if index not in taken and label in (None, labels[index])][:size]
    changes = {
        index: own._replace(draw=None) for index, own in review.decisions.items() if own.draw and index not in taken
    }
    for place, index in enumerate(new, len(drawn) + 1):
        decision = review.decisions.get(index) or Decision(rows[index], rows[index])
        changes[index] = decision._replace(draw=Draw(place, len(rows)))
    return changes


def sample_of(review: Review) -> ReviewedSample:
    """Its rows are those of the table, as the model gave them."""
    verdicts: list[str | None] = [None] * len(review.results.rows)
    for index, decision in review.decisions.items():
        if index < len(verdicts):
            verdicts[index] = "no" if decision.is_right is False else decision.verdict
    return ReviewedSample(_scores(review), verdicts, drawn_rows(review), sample_labels(review))


def sample_labels(review: Review) -> list[str]:
    """Each label has a precision of its own. A regressor's values are no labels."""
    has_labels = review.results.kind != "values"
    return [row.label if has_labels else "" for row in review.results.rows]


def _scores(review: Review) -> list[float]:
    return [row.score or 0.0 for row in review.results.rows]
