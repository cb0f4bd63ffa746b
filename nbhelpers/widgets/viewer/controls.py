"""The viewer's controls. Each is a trait, kept the same in Python and in the browser."""

import math
import threading
from typing import Any

import traitlets

from nbhelpers.ct.planes import PLANES, check_index, plane_named
from nbhelpers.ct.windows import PRESETS, Window, as_window, preset_name
from nbhelpers.widgets.recovery import RecoveringWidget
from nbhelpers.widgets.viewer.scene import Scene


class Controls(RecoveringWidget):
    window = traitlets.Any(PRESETS["abdomen"], help="(width, level); takes a preset's name too").tag(sync=True)
    compare_window = traitlets.Any(None, help="The second volume's window; None shares `window`").tag(sync=True)
    plane = traitlets.Unicode("axial", help="The plane of the large picture").tag(sync=True)
    position = traitlets.Any((0, 0, 0), help="The voxel (z, y, x) under the crosshair").tag(sync=True)
    slice = traitlets.CInt(0, help="The number of the slice in `plane`")
    zoom = traitlets.CFloat(1, min=1, max=32).tag(sync=True)
    pan = traitlets.Any((0.0, 0.0, 0.0), help="The view's offset (z, y, x), as fractions of the volume").tag(sync=True)
    mask_opacity = traitlets.CFloat(0.35, min=0, max=1).tag(sync=True)
    compact = traitlets.Bool(False, help="Show one plane, not three").tag(sync=True)
    crosshair = traitlets.Bool(True).tag(sync=True)
    histogram = traitlets.Bool(True).tag(sync=True)

    _chosen_voxels = traitlets.Any((None, None), help="The voxel that the user last moved to in each volume").tag(
        sync=True
    )
    _scene = Scene()
    # JupyterLab may deliver the browser's messages on another thread while a cell runs. All viewers share the lock,
    # so that two which observe each other cannot deadlock.
    _lock = threading.RLock()

    def __setattr__(self, name: str, value: Any) -> None:
        with self._lock:
            super().__setattr__(name, value)

    def voxel_in(self, slot: int) -> tuple[int, ...]:
        """The voxel under the crosshair in the first (0) or second (1) volume."""
        return self._scene.voxel(slot, self.position, self._chosen_voxels[slot])

    @property
    def preset(self) -> str | None:
        """The name of the window, if it is a preset."""
        return preset_name(self.window)

    @preset.setter
    def preset(self, name: str) -> None:
        self.window = name

    def reset_view(self) -> None:
        """Undo zoom and pan."""
        with self.hold_sync():
            self.zoom, self.pan = 1, (0, 0, 0)

    @traitlets.validate("window")
    def _check_window(self, proposal: Any) -> Window:
        return as_window(proposal.value)

    @traitlets.validate("compare_window")
    def _check_compare_window(self, proposal: Any) -> Window | None:
        return None if proposal.value is None else as_window(proposal.value)

    @traitlets.validate("plane")
    def _check_plane(self, proposal: Any) -> str:
        plane_named(proposal.value)
        return proposal.value

    @traitlets.validate("position")
    def _check_position(self, proposal: Any) -> tuple[int, ...]:
        # Clamped, not refused: the browser may still be moving through a volume that has just been swapped.
        wanted = _three_numbers(proposal.value, "position")
        return tuple(min(max(int(at), 0), size - 1) for at, size in zip(wanted, self._scene.shape, strict=True))

    @traitlets.validate("pan")
    def _check_pan(self, proposal: Any) -> tuple[float, ...]:
        return tuple(min(max(share, -0.5), 0.5) for share in _three_numbers(proposal.value, "pan"))

    @traitlets.validate("slice")
    def _check_slice(self, proposal: Any) -> int:
        if self._scene.primary is None:
            return 0
        return check_index(proposal.value, self._scene.shape[PLANES[self.plane].through], f"{self.plane} slice")

    @traitlets.observe("slice")
    def _move_to_slice(self, _: Any) -> None:
        position = list(self.position)
        position[PLANES[self.plane].through] = self.slice
        self.position = position

    @traitlets.observe("position", "plane")
    def _follow_position(self, _: Any) -> None:
        self.slice = self.position[PLANES[self.plane].through]


def _three_numbers(value: Any, name: str) -> tuple[float, ...]:
    try:
        numbers = tuple(map(float, value))
    except (TypeError, ValueError):
        numbers = ()
    if len(numbers) != 3 or not all(map(math.isfinite, numbers)):
        raise ValueError(f"{name} is three numbers (z, y, x), not {value!r}.")
    return numbers
