"""The slice viewer."""

from nbhelpers.widgets.viewer.widget import VolumeViewer, view_volume

__all__ = ["VolumeViewer", "view_volume"]
