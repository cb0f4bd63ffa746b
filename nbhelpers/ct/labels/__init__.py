"""Give each scan its label, from a CSV file or a mapping."""
