"""The plots and the Jupyter view of a result, which load the report layer on first use."""


class ResultViews:
    """What a Fit and a Posterior can show."""
