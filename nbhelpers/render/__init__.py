"""A summary laid out as text or HTML."""
