"""The HTML report and the plots, and the summaries that both of them draw."""
