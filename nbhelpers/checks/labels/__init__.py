"""Checks of classes, masks, boxes and tokens. Each looks only at the fields that have its role."""
