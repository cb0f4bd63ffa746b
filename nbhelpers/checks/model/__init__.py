"""Faults that show when the model or the loss gets a batch."""
