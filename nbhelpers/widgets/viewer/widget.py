"""The viewer's Python half: it holds the volumes and hands the browser the slices that it asks for."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

import traitlets

from nbhelpers.ct.planes import PLANES, VolumeInput
from nbhelpers.ct.windows import WindowLike, as_window
from nbhelpers.process import foreground
from nbhelpers.widgets.static_copy import StaticCopy
from nbhelpers.widgets.viewer import assets
from nbhelpers.widgets.viewer.controls import Controls
from nbhelpers.widgets.viewer.scene import Scene, summary
from nbhelpers.widgets.viewer.still import still_bundle


class VolumeViewer(Controls):
    """A slice viewer. It starts empty: `show` gives it volumes, and `view_volume` does both steps."""

    _esm = assets.script()
    _css = assets.stylesheet()

    error = traitlets.Unicode(help="What went wrong in answering the browser, if anything did").tag(sync=True)
    _description = traitlets.Dict(Scene().describe()).tag(sync=True)
    _applied = traitlets.Unicode(help="The id of the browser's last request to change controls").tag(sync=True)
    # The slices at the last position set from Python, so that they appear even while the kernel is busy.
    _axial: Any = traitlets.List().tag(sync=True)
    _coronal: Any = traitlets.List().tag(sync=True)
    _sagittal: Any = traitlets.List().tag(sync=True)

    _sent_in_background = False

    def __init__(self, **controls: Any) -> None:
        self._copy = StaticCopy(self.still)
        self._pause_callbacks: list[Callable[[], None]] = [self._copy.refresh_soon]
        self._pushing = True
        self._pushed: dict[str, tuple[int, int, bool]] = {}
        super().__init__(**controls)
        self._copy.serve(self)
        self.on_msg(self._answer)
        self.observe(self._on_change, [*Controls.class_own_traits(), "_description"])

    def show(
        self,
        scan: Any,
        window: WindowLike | None = None,
        mask: Any = None,
        *,
        compare: Any = None,
        compare_mask: Any = None,
        caption: str | None = None,
        compare_caption: str | None = None,
        spacing: tuple[float, ...] | None = None,
        compare_spacing: tuple[float, ...] | None = None,
        axes: str | None = None,
        channel: int = 0,
        item: int = 0,
        hu: bool | None = None,
        compare_axes: str | None = None,
        compare_hu: bool | None = None,
        array_order: str | None = None,
        compare_array_order: str | None = None,
    ) -> None:
        """Swap the volumes and let go of the old ones. The arguments are those of `view_volume`.

        The position and zoom stay if the shape does, and the window stays if the scale does.
        """
        if window is not None:
            as_window(window)  # refuse a wrong one before anything changes
        first = VolumeInput.read(
            scan, mask, spacing=spacing, axes=axes, hu=hu, array_order=array_order, caption=str(caption or "")
        )
        sources: tuple[VolumeInput, ...] = (first,)
        if compare is not None:
            second = VolumeInput.read(
                compare,
                compare_mask,
                spacing=compare_spacing,
                axes=compare_axes,
                hu=compare_hu,
                array_order=compare_array_order,
                caption=str(compare_caption or ""),
            )
            sources = (first, second)
        self._present(Scene.open(sources, channel, item), window)

    def start(self, scan: Any, window: WindowLike | None, mask: Any, options: dict[str, Any]) -> None:
        """`show`, then set the controls among `options`, and only then send the slices. `slice` depends on `plane`."""
        names = [name for name in Controls.class_own_traits() if name in options]
        controls = {name: options.pop(name) for name in sorted(names, key=lambda name: name == "slice")}
        with self.hold_sync():
            with self._without_pushing():
                self.show(scan, window, mask, **options)
                for name, value in controls.items():
                    setattr(self, name, value)
            self._push_frames()

    def clear(self) -> None:
        """Show nothing, and let go of the volumes."""
        self._present(Scene())

    def close(self) -> None:
        """Let go of the volumes, and leave a still picture in the viewer's place."""
        self._copy.flush()
        was_open = self.comm is not None
        super().close()
        if was_open:
            self.unobserve_all()  # or clear() would notify the user's observers of a new position
            self._pause_callbacks.clear()
            self.clear()
            self.layout.close()

    @property
    def axes(self) -> str | None:
        """What each axis of the array is taken to be, such as "czyx"."""
        return self._axes_of(0)

    @axes.setter
    def axes(self, axes: str | None) -> None:
        self._present(self._scene.with_axes(0, axes))

    @property
    def compare_axes(self) -> str | None:
        """As `axes`, for the second volume."""
        return self._axes_of(1)

    @compare_axes.setter
    def compare_axes(self, axes: str | None) -> None:
        self._present(self._scene.with_axes(1, axes))

    def _axes_of(self, slot: int) -> str | None:
        scene = self._scene
        return scene.sources[slot].axes or scene.stacks[slot].axes if slot < len(scene.stacks) else None

    @property
    def channel(self) -> int:
        """The channel on show."""
        return self._scene.channel

    @channel.setter
    def channel(self, channel: int) -> None:
        self._present(Scene.open(self._scene.sources, channel, self.item))

    @property
    def item(self) -> int:
        """The item of the batch on show."""
        return self._scene.item

    @item.setter
    def item(self, item: int) -> None:
        self._present(Scene.open(self._scene.sources, self.channel, item))

    def _present(self, scene: Scene, window: WindowLike | None = None) -> None:
        with self._lock, self.hold_sync():
            before, self._scene = self._scene, scene
            with self._without_pushing():
                self._choose_windows(before, window)
                if scene.shape != before.shape:
                    self.position = [size // 2 for size in scene.shape]
                    self._chosen_voxels = (None, None)
                    self.reset_view()
                if scene.primary and scene.shape[0] == 1:
                    self.plane = "axial"
            self._description, self.error = scene.describe(), ""
            self._axial, self._coronal, self._sagittal = [], [], []
            self._push_frames()

    def _choose_windows(self, before: Scene, wanted: WindowLike | None) -> None:
        primary, kept, self.compare_window = self._scene.primary, self.compare_window, None
        if primary is None:
            return
        if wanted is not None or not (before.primary and before.primary.scale.resembles(primary.scale)):
            self.window = primary.scale.window_for(wanted)
        last = self._scene.stacks[-1]
        if last is not primary and not last.problem and not primary.scale.resembles(last.scale):
            same_scale = wanted is None and kept and before.stacks and before.stacks[-1].scale.resembles(last.scale)
            self.compare_window = kept if same_scale else last.scale.window_for(wanted)

    @traitlets.observe("position", "plane", "compact")
    def _push_frames(self, _: Any = None) -> None:
        if not self._pushing or self._scene.primary is None:
            return
        with self._lock, self.hold_sync():
            single = self.compact or self._scene.shape[0] == 1
            voxels = [self.voxel_in(slot) for slot in range(len(self._scene.stacks))]
            for plane in [self.plane] if single else PLANES:
                key = (self._scene.serial, self.position[PLANES[plane].through], plane == self.plane)
                if self._pushed.get(plane) != key:
                    self._pushed[plane] = key
                    frames = self._scene.frames_at(plane, voxels, only_cheap=plane != self.plane)
                    setattr(self, f"_{plane}", frames)

    def send_state(self, key: Any = None) -> None:
        super().send_state(key)
        if foreground.is_background_thread():
            self._sent_in_background = True

    def resend_background_updates(self) -> None:
        """Some front ends drop what a background thread sends. Call this while answering a message from the browser."""
        if self._sent_in_background:
            self._sent_in_background = False
            self.send_state()

    def on_pause(self, callback: Callable[[], None]) -> None:
        """Call `callback` when `still()` may have changed: at each change from Python, and when the user pauses."""
        self._pause_callbacks.append(callback)

    def _report_pause(self) -> None:
        for callback in self._pause_callbacks:
            callback()

    def _on_change(self, _: Any) -> None:
        # While the user scrolls, drawing a still picture would delay the slices, so `_apply` waits for a pause.
        if self._pushing:
            self._report_pause()

    @contextlib.contextmanager
    def _without_pushing(self) -> Iterator[None]:
        before, self._pushing = self._pushing, False
        try:
            yield
        finally:
            self._pushing = before

    @contextlib.contextmanager
    def _showing_errors(self) -> Iterator[None]:
        """Jupyter shows nothing on the page when a callback raises."""
        try:
            yield
        except Exception as error:
            self.error = f"{type(error).__name__}: {error}"

    def _answer(self, _: Any, message: dict[str, Any], buffers: Any) -> None:
        with self._showing_errors():
            if message.get("choose") in ("axes", "compare_axes", "channel", "item"):
                setattr(self, message["choose"], message["value"])
            elif "changes" in message:
                self._apply(message)
            elif "wanted" in message:
                self._send_frames(message)

    def _apply(self, request: dict[str, Any]) -> None:
        """Set the controls that the user changed. state.js explains why the browser does not set them itself."""
        # No slices are pushed, because the browser fetches those that it lacks.
        with self._lock, self.hold_sync(), self._without_pushing():
            self._applied = request["id"]
            for name, value in request["changes"].items():
                with self._showing_errors():
                    self.set_trait(name, value)
        if request["paused"]:
            self._report_pause()

    def _send_frames(self, request: dict[str, Any]) -> None:
        scene, answer = self._scene, {"answers": request["id"], "failed": True}
        try:
            for slot, plane, index in request["wanted"] if request["serial"] == scene.serial else ():
                frame = scene.frame(slot, plane, index)
                parts = [frame[part].pop("bytes") for part in ("values", "labels") if frame[part]]
                self.send({"frame": frame}, parts)
            answer["failed"] = False
        finally:
            self.send(answer)

    def __repr__(self) -> str:
        scene = self._scene
        if not scene.stacks:
            return "VolumeViewer(empty)"
        count = scene.shape[PLANES[self.plane].through]
        state = f"{self.plane} slice {self.slice} of {count}, window {self.preset or self.window}"
        lines = [f"VolumeViewer({state if scene.primary else 'nothing to draw'})"]
        for source, stack in zip(scene.sources, scene.stacks, strict=True):
            lines.append(f"  {source.caption}: {summary(stack)}" if source.caption else f"  {summary(stack)}")
            lines += [f"    {note}" for note in (stack.problem, *stack.notes) if note]
        return "\n".join(lines)

    def still(self) -> dict[str, str]:
        """What is on screen, as a MIME bundle for a saved notebook."""
        with self._lock:
            return {"text/plain": repr(self), **still_bundle(self._scene, self)}

    def _ipython_display_(self) -> None:
        self._copy.display(self)


def view_volume(scan: Any, window: WindowLike | None = None, mask: Any = None, **options: Any) -> VolumeViewer:
    """Show a scan in three linked planes.

    Args:
        scan: A path, `Volume`, array or tensor, from (y, x) to (batch, channel, z, y, x). It is not copied.
            A MONAI, TorchIO, nibabel or SimpleITK image is turned upright by its affine.
        window: A preset such as "brain" or "lung", or (width, level). By default soft tissue for HU, and
            the data's own range for anything else.
        mask: Labels to draw over the scan, in any of the same forms. 0 is the background. Logits and
            probabilities are drawn as the labels that they predict.
        caption: A title.
        spacing: A voxel's size in mm as (z, y, x), for arrays.
        axes: One letter for each axis of an array, such as "xyz" or "czyx", where the guess on show is wrong.
        hu: Whether the values are HU, where the values alone do not tell.
        array_order: If one of `scan` and `mask` is a file and the other an array, how the array is laid out:
            "xyz" (from nibabel), "zyx" (from SimpleITK) or "lps" (from `read_volume`).
        compare: A second volume, shown beside the first and linked to it. It has options of its own: `compare_mask`,
            `compare_caption`, `compare_spacing`, `compare_axes`, `compare_hu` and `compare_array_order`.
        channel, item: Which channel, and which item of a batch, to show.
        plane, slice, compact, zoom, ...: The first value of any attribute of the viewer.
    """
    viewer = VolumeViewer()
    try:
        viewer.start(scan, window, mask, options)
    except BaseException:
        viewer.close()
        raise
    return viewer
