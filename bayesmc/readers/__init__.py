"""Files and tables as Sequences or Counts: one module per layout or job."""
