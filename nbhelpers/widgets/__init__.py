"""Interactive views for Jupyter."""
