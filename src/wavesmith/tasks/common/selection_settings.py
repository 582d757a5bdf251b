"""The settings that every task's preset auto has."""

from wavesmith.engine.settings import Budget
from wavesmith.settings import Section


class CandidateSettings(Section):
    enabled: bool = False
    """Try several models, and keep the smallest of the best. Each --init is one more candidate."""
    encoders: tuple[str, ...] = ()
    """The models to try as frozen encoders, in this order. One is fetched only if the budget affords it."""
    from_scratch: bool = True
    """Also train the network that the other settings describe."""

    def check_budget(self, budget: Budget) -> None:
        if self.enabled and (budget.steps is not None or budget.epochs):
            raise ValueError("the preset auto divides time among its candidates, so give its budget as --minutes")
