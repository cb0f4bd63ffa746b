"""Takes samples apart into fields, and measures each leaf."""
