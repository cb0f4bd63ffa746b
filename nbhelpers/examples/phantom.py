"""A synthetic head CT, drawn from ellipsoids and waves. It looks like a head, and is nobody's."""

from functools import lru_cache

import numpy as np

from nbhelpers.ct.hu import AIR

Triple = tuple[float, float, float]

_FIELD_OF_VIEW = (160.0, 250.0, 250.0)
_FAT, _FLUID, _WHITE, _GREY, _MUSCLE, _BLOOD = -85, 6, 27, 39, 48, 72


def phantom_spacing(shape: tuple[int, ...] = (100, 250, 250)) -> Triple:
    """The (z, y, x) voxel size in mm of a phantom of this shape."""
    z, y, x = (extent / max(count, 1) for extent, count in zip(_FIELD_OF_VIEW, shape, strict=True))
    return z, y, x


def head_phantom(seed: int = 0, shape: tuple[int, ...] = (100, 250, 250), *, bleed: bool = False) -> np.ndarray:
    """A fresh int16 head in HU, as (z, y, x) in LPS. The seed sets its place, its handedness and any haemorrhage."""
    if len(shape) != 3 or min(shape) < 0:
        raise ValueError(f"shape must be three sizes (z, y, x), not {shape!r}.")
    if 0 in shape:
        return np.empty(shape, np.int16)
    rng = np.random.default_rng(seed)
    starts = [int(rng.integers(2 * margin + 1)) for margin in _margins(shape)]
    template = _templates(tuple(shape))[rng.integers(2)]
    head = template[tuple(slice(start, start + size) for start, size in zip(starts, shape, strict=True))].copy()
    if bleed:
        _add_bleed(head, [axis[start:] for axis, start in zip(_axes(shape), starts, strict=True)], rng)
    return head


def _margins(shape: tuple[int, ...]) -> list[int]:
    return [round(0.04 * size) for size in shape]


def _axes(shape: tuple[int, ...]) -> list[np.ndarray]:
    """Millimetres from the middle of the head along z, y and x, with a margin on each side to crop from."""
    return [
        ((np.arange(-margin, size + margin) - (size - 1) / 2) * step).astype(np.float32)
        for size, margin, step in zip(shape, _margins(shape), phantom_spacing(shape), strict=True)
    ]


@lru_cache(maxsize=4)
def _templates(shape: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
    """A head and its mirror image. Both are kept, because copying backwards is slow."""
    zs, ys, xs = _axes(shape)
    rng = np.random.default_rng(0)
    waves = _Waves(ys, xs, rng)
    noise = rng.normal(0, 2.2, 2 * ys.size * xs.size + 4096).astype(np.float32)
    head = np.empty((zs.size, ys.size, xs.size), np.int16)
    rest = _head_rest(ys[:, None], xs)
    rows, columns = (slice(*axis.searchsorted([-reach, reach])) for axis, reach in ((ys, 104), (xs, 82)))
    for k, z in enumerate(zs):
        plane = rest.copy()
        _draw_head(plane[rows, columns], float(z), ys[rows, None], xs[columns], waves.at(float(z))[rows, columns])
        start = rng.integers(noise.size - plane.size)
        head[k] = np.rint(plane + noise[start : start + plane.size].reshape(plane.shape))
    return head, head[:, :, ::-1].copy()


class _Waves:
    """A smooth random field with one wavelength. Its zero crossings wind like the folds of the cortex."""

    def __init__(self, ys: np.ndarray, xs: np.ndarray, rng: np.random.Generator) -> None:
        directions = rng.normal(size=(3, 24))
        self.kz, ky, kx = directions / np.linalg.norm(directions, axis=0) * (2 * np.pi / 26)
        self.rows = np.exp(1j * (ys[:, None] * ky + rng.uniform(0, 2 * np.pi, 24))).astype(np.complex64)
        self.columns = np.exp(1j * kx[:, None] * xs).astype(np.complex64)

    def at(self, z: float) -> np.ndarray:
        return ((self.rows * np.exp(1j * self.kz * z).astype(np.complex64)) @ self.columns).real / 3.5


def _head_rest(y: np.ndarray, x: np.ndarray) -> np.ndarray:
    radius = np.hypot(y - 14, x)
    plane = np.full(radius.shape, AIR, np.float32)
    plane[(y > 62) & (radius > 88) & (radius < 96)] = -930
    plane[(y > 55) & (radius >= 96) & (radius < 99)] = 180
    return plane


def _depth(z: float | np.ndarray, y: np.ndarray, x: np.ndarray, centre: Triple, radii: Triple) -> np.ndarray:
    """Roughly how many mm each point lies inside an ellipsoid; negative outside."""
    dz, dy, dx = ((axis - middle) / radius for axis, middle, radius in zip((z, y, x), centre, radii, strict=True))
    return (1 - np.sqrt(dz * dz + dy * dy + dx * dx)) * min(radii)


def _paint(plane: np.ndarray, depth: np.ndarray, value: float | np.ndarray) -> None:
    """Fill where `depth` is positive, with the soft edge that partly filled voxels give."""
    plane += np.clip(depth + 0.5, 0, 1) * (value - plane)


def _draw_head(plane: np.ndarray, z: float, y: np.ndarray, x: np.ndarray, waves: np.ndarray) -> None:
    side = np.abs(x)
    # The skull is narrower at the forehead, and its floor is a bowl that rises over the eyes and the ears.
    vault = _depth(z if z > 0 else 0.7 * z, y, side * (1 - y / 1100), (0, 0, 0), (74, 96, 75))
    ridges = 14 * np.exp(-((y + 18 - 0.7 * side) ** 2) / 90) if z < 0 else 0
    floor = z + 44 + 24 * np.tanh((y + 40) / 22) - side * side / 400 - ridges - np.maximum(y - 25, 0) ** 2 / 250
    cavity = np.minimum(vault - 11.5, floor - 6)
    skin = np.maximum(vault, _depth(z, y, side, (-62, -18, 0), (80, 76, 64))) if z < 18 else vault
    if z < -10:
        skin = np.maximum(skin, _depth(z, y, side, (-56, -88, 0), (30, 15, 10)))
    _paint(plane, skin, _MUSCLE)
    _paint(plane, skin - 1.5, _FAT)
    _paint(plane, skin - 4, _MUSCLE)
    _paint(plane, cavity + 6.5, 1350 - 520 * np.clip(1.6 - np.abs(cavity + 3.2), 0, 1) + 50 * waves)
    if z < 0:
        _draw_face(plane, z, y, side, waves, -cavity - 2)
    if cavity.max() > -0.5:
        _paint(plane, cavity, _brain(z, y, side, waves, cavity))


def _draw_face(plane: np.ndarray, z: float, y: np.ndarray, x: np.ndarray, waves: np.ndarray, room: np.ndarray) -> None:
    parts = [
        ((-33, -62, 31), (19, 22, 19), 1000),  # eye socket
        ((-33, -66, 31), (16, 23, 16), _FAT),
        ((-33, -52, 27), (2.5, 14, 2.5), _GREY),  # optic nerve
        ((-33, -72, 31), (12, 12, 12), 60),  # eye
        ((-33, -72, 31), (10.5, 10.5, 10.5), 10),
        ((-33, -80, 31), (4, 2.5, 4), 95),  # lens
        ((-66, -58, 26), (17, 20, 16), 900),  # maxillary sinus
        ((-66, -58, 26), (14.5, 17.5, 13.5), AIR),
        ((-52, -62, 5.5), (30, 30, 4), AIR),  # nasal passage
        ((-45, -22, 6), (11, 12, 10), 800),  # sphenoid sinus
        ((-45, -22, 6), (8.5, 9.5, 5.5), AIR),
        ((-12, -84, 9), (9, 3, 8), AIR),  # frontal sinus
        ((-78, 16, 0), (30, 20, 19), 750),  # spine
        ((-72, 18, 0), (40, 11, 11), _WHITE),
    ]
    for centre, radii, value in parts:
        if abs(z - centre[0]) < radii[0]:
            rows = slice(*y[:, 0].searchsorted([centre[1] - radii[1] - 2, centre[1] + radii[1] + 2]))
            depth = _depth(z, y[rows], x, centre, radii) + (0.5 * waves[rows] if value == AIR else 0)
            _paint(plane[rows], np.minimum(depth, room[rows]), value)


def _brain(z: float, y: np.ndarray, x: np.ndarray, waves: np.ndarray, cavity: np.ndarray) -> np.ndarray:
    brain = np.full(cavity.shape, _WHITE, np.float32)
    fold = np.abs(waves) * 5
    # The hemispheres meet only in the middle; in front, behind and above, a fissure parts them.
    joined = _depth(z, y, x, (-10, -2, 0), (42, 42, 200))
    surface = np.minimum(cavity, 1.4 * x + np.maximum(3 * joined, 0) + 0.6)
    _paint(brain, 0.5 * np.maximum(4.5 - surface, np.minimum(3.2 - fold, 0.4 * (21 - surface))), _GREY)
    _paint(brain, np.maximum(1.6 - surface, 0.75 - fold - surface / 14), _FLUID + 4)
    for centre, radii in (((4, 10, 12), (12, 15, 9)), ((4, -12, 25), (13, 17, 6)), ((10, -25, 15), (11, 9, 5))):
        if abs(z - centre[0]) < radii[0]:  # thalamus, lentiform and caudate nuclei
            _paint(brain, 0.4 * _depth(z, y, x, centre, radii), _GREY - 2)
    if -12 < z < 36:
        # Each lateral ventricle is an arch whose ends curve down and outwards.
        arch = _depth(z + y * y / 95, y, x - y * y / 130 - np.maximum(y, 0) / 8, (24, 2, 6), (10, 44, 5.5))
        _paint(brain, np.maximum(arch, _depth(z, y, x, (2, 2, 0), (11, 14, 2))), _FLUID)
    _paint(brain, np.minimum(0.8 - x, -joined - 3), 62)  # falx
    return brain


def _add_bleed(head: np.ndarray, axes: list[np.ndarray], rng: np.random.Generator) -> None:
    centre = (rng.uniform(0, 14), rng.uniform(-22, 28), rng.choice([-1, 1]) * rng.uniform(26, 36))
    radii = (rng.uniform(14, 19), rng.uniform(13, 21), rng.uniform(10, 14))
    box = tuple(slice(*a.searchsorted([c - r - 5, c + r + 5])) for a, c, r in zip(axes, centre, radii, strict=True))
    z, y, x = np.ix_(*(axis[part] for axis, part in zip(axes, box, strict=True)))
    lobes = np.sin(y / 3.5 + rng.uniform(0, 6)) * np.sin(x / 4 + z / 6)
    depth = _depth(z, y, x, centre, radii) + 1.2 * lobes
    # A bright clot in a dark rim of swelling, added to the tissue so that the noise stays.
    change = np.clip(depth, 0, 1) * (_BLOOD - _WHITE + 3) - np.clip(depth / 2 + 1.5, 0, 1) * 7
    tissue = head[box]
    tissue += (change * ((tissue > 0) & (tissue < 60))).astype(np.int16)
