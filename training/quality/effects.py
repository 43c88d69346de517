"""What cameras, hands and skin do to a picture. Lengths are in pixels of a picture 450 high."""

from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray

from dermaflow.imaging.tables import read_table

Rgb = NDArray[np.uint8]
Rng = np.random.Generator

HEIGHT = 450


def to_bytes(values: NDArray[np.floating]) -> Rgb:
    return (values + 0.5).clip(0, 255).astype(np.uint8)


def resized(rgb: Rgb, height: int = HEIGHT) -> Rgb:
    """With `height` pixels along its shorter side."""
    scale = height / min(rgb.shape[:2])
    method = cv2.INTER_AREA if scale < 1 else cv2.INTER_CUBIC
    return np.asarray(cv2.resize(rgb, None, fx=scale, fy=scale, interpolation=method))


def cropped(rgb: Rgb, rng: Rng, least: float) -> Rgb:
    """A random part, at least this share of the shorter side, turned at random."""
    rgb = np.rot90(rgb[:, :: rng.choice([1, -1])], rng.choice([0, 0, 0, 1, 2, 3]))
    height = round(min(rgb.shape[:2]) * rng.uniform(least, 1))
    width = min(rgb.shape[1], round(height * rng.choice([1, 4 / 3, 4 / 3])))
    top, left = rng.integers(rgb.shape[0] - height + 1), rng.integers(rgb.shape[1] - width + 1)
    return resized(np.ascontiguousarray(rgb[top : top + height, left : left + width]))


def plain_skin(rgb: Rgb, mask: NDArray[np.bool_], least: int = 170) -> Rgb | None:
    """The largest square outside a lesion's mask, if it is `least` pixels across."""
    clear = np.pad(~mask & (rgb.max(axis=2) > 80), 1).astype(np.uint8)
    _, reach, _, (x, y) = cv2.minMaxLoc(cv2.distanceTransform(clear, cv2.DIST_C, 3))
    half = int(reach) - 3
    return rgb[y - half : y + half, x - half : x + half] if 2 * half >= least else None


def skin_colours(spectra: Path) -> NDArray[np.float64]:
    """The sRGB under daylight of each reflectance spectrum in a table, darkest first."""
    import colour

    table = read_table(spectra)
    bands = [column for column in table.columns if column.isdecimal()]
    wavelengths = np.array(bands, float)
    weights = colour.MSDS_CMFS["CIE 1931 2 Degree Standard Observer"][wavelengths]
    weights *= colour.SDS_ILLUMINANTS["D65"][wavelengths][:, None]
    xyz = np.column_stack([table.numbers(band) for band in bands]) @ weights / weights[:, 1].sum()
    return np.asarray(255 * colour.XYZ_to_sRGB(xyz[np.argsort(xyz[:, 1])]))


def toned(rgb: Rgb, colour: NDArray[np.float64]) -> Rgb:
    """Scaled, channel by channel, so that the skin around the lesion has this colour."""
    skin = np.maximum(np.percentile(rgb[::16, ::16], 70, axis=(0, 1)), 20)
    return scaled(rgb, colour / skin)


def scaled(rgb: Rgb, gain: float | NDArray[np.float64]) -> Rgb:
    return np.asarray(cv2.transform(rgb, np.eye(3) * gain))


def defocused(rgb: Rgb, sigma: float, disc: bool = False) -> Rgb:
    if not disc:
        return np.asarray(cv2.GaussianBlur(rgb, (0, 0), sigma))
    offsets = np.arange(-round(2 * sigma), round(2 * sigma) + 1)
    kernel = np.hypot(offsets, offsets[:, None]) <= 2 * sigma
    return np.asarray(cv2.filter2D(rgb, -1, kernel / kernel.sum()))


def smeared(rgb: Rgb, length: float, angle: float) -> Rgb:
    half = round(length / 2)
    reach = np.round(half * np.array([np.cos(angle), np.sin(angle)])).astype(int)
    kernel = np.zeros((2 * half + 1,) * 2, np.uint8)
    cv2.line(kernel, (half - reach).tolist(), (half + reach).tolist(), 255, 1, cv2.LINE_AA)
    return np.asarray(cv2.filter2D(rgb, -1, kernel / kernel.sum()))


def with_glare(rgb: Rgb, rng: Rng, share: float) -> Rgb:
    """With white reflections over about this share of it."""
    height, width = rgb.shape[:2]
    count = int(rng.choice([1, 3, 10, 40]))
    diameter = 2 * np.sqrt(share * height * width / count / np.pi)
    shine = np.zeros_like(rgb)
    for _ in range(count):
        place, stretch = rng.uniform(0.2, 0.8, 2) * (width, height), rng.uniform(1, 1.6)
        oval = (tuple(place), (diameter * stretch, diameter / stretch), rng.uniform(0, 180))
        cv2.ellipse(shine, oval, (255, 255, 255), -1)
    return np.asarray(cv2.add(rgb, cv2.blur(shine, (int(rng.integers(1, 2 + diameter / 4)),) * 2)))


def ringed(rgb: Rgb, radius: float, edge: float = 0.05) -> Rgb:
    """Seen through a dark ring. `radius` and `edge` are in halves of the shorter side."""
    height, width = rgb.shape[:2]
    y, x = (np.arange(side, dtype=np.float32) - side / 2 for side in (height, width))
    distance = np.sqrt(x**2 + y[:, None] ** 2) / (min(height, width) / 2)
    gain = cv2.cvtColor(to_bytes(255 * (radius - distance) / edge + 128), cv2.COLOR_GRAY2RGB)
    return np.asarray(cv2.multiply(rgb, gain, scale=1 / 255))


def flared(rgb: Rgb, level: float) -> Rgb:
    """With its black lifted to `level`, as by stray light."""
    return np.asarray(cv2.convertScaleAbs(rgb, None, 1 - level / 255, level))


def inset(rgb: Rgb, rng: Rng) -> Rgb:
    """Smaller and off centre in a 16:9 frame, whose rest is mirrored skin, or flat, or black."""
    small = resized(rgb, round(HEIGHT * rng.uniform(0.45, 1)))[:HEIGHT, : HEIGHT * 16 // 9]
    rows, columns = HEIGHT - small.shape[0], HEIGHT * 16 // 9 - small.shape[1]
    top, left = round(rows * rng.uniform(0.2, 0.8)), round(columns * rng.uniform(0.1, 0.9))
    border = rng.choice([cv2.BORDER_REFLECT, cv2.BORDER_REPLICATE, *[cv2.BORDER_CONSTANT] * 2])
    fill = (np.median(small[::16, ::16], axis=(0, 1)) * (rng.random() < 0.75)).tolist()
    margins = top, rows - top, left, columns - left
    return np.asarray(cv2.copyMakeBorder(small, *margins, int(border), value=fill))


def stamped(rgb: Rgb, rng: Rng) -> Rgb:
    """With a camera's own lettering along the top or the bottom."""
    stamp, (height, width) = rgb.copy(), rgb.shape[:2]
    place = int(rng.integers(width // 2)), int(rng.choice([30, height - 15]))
    ink = (255 * rng.integers(0, 2, 3)).tolist()
    words = f"{rng.integers(10**8)} x{rng.integers(10, 200)}"
    cv2.putText(stamp, words, place, cv2.FONT_HERSHEY_SIMPLEX, rng.uniform(0.4, 0.9), ink, 1)
    return stamp


def noisy(rgb: Rgb, rng: Rng, sigma: float) -> Rgb:
    noise = np.empty(rgb.shape, np.int16)
    cv2.setRNGSeed(int(rng.integers(2**31)))
    cv2.randn(noise, (0, 0, 0), (sigma,) * 3)  # type: ignore[call-overload]
    return np.asarray(cv2.add(rgb, noise, dtype=cv2.CV_8U))


def compressed(rgb: Rgb, quality: int) -> Rgb:
    _, jpeg = cv2.imencode(".jpg", rgb[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, quality])
    return np.asarray(cv2.imdecode(jpeg, cv2.IMREAD_COLOR_RGB))


def through_a_camera(rgb: Rgb, rng: Rng) -> Rgb:
    """With faults that say nothing of whether the picture is fit, each present by chance."""
    if rng.random() < 0.4:
        rgb = scaled(rgb, rng.uniform(0.75, 1.15) * rng.uniform(0.88, 1.12, 3))
    if rng.random() < 0.25:
        rgb = ringed(rgb, rng.uniform(0.9, 1.5), rng.choice([0.01, 0.05, 0.2, 0.6]))
        rgb = flared(rgb, max(0, rng.uniform(-40, 50)))
    if rng.random() < 0.05:
        rgb = stamped(rgb, rng)
    if rng.random() < 0.4:
        rgb = noisy(rgb, rng, rng.uniform(0.7, 2.5) ** 2)
    if rng.random() < 0.5:
        rgb = compressed(rgb, int(rng.integers(25, 96)))
    return rgb
