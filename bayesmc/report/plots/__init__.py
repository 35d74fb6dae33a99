"""The figures as matplotlib axes. The report draws the same summaries without matplotlib."""
