"""The report, plots and Jupyter view of a comparison, which load the report layer on first use."""


class ComparisonViews:
    """What a Comparison can show."""
