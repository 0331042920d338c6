"""An image as every provider takes it: upright, PNG or JPEG, and small enough. No metadata goes with it."""

import functools
import io
import warnings
from collections.abc import Iterator

import PIL.Image
from PIL import ImageOps

from lockgate.workers import Image, ToolError
from lockgate.workers.tools.paging import Picture, Piece

MAX_PIXELS = 120_000_000
MAX_FRAMES = 2_000
MAX_SIDE = 2_000
MAX_BYTES = 1_500_000
"""So that a page's pictures fit in one result."""

_FORMATS = ("PNG", "JPEG", "GIF", "WEBP", "TIFF", "BMP", "AVIF")
_PHOTOS = ("JPEG", "MPO", "HEIF", "AVIF")
_TOO_LARGE = f"This image has more than {MAX_PIXELS:,} pixels."


def pieces(data: bytes) -> Iterator[Piece]:
    """One picture, or one for each page of a TIFF."""
    image = _opened(data)
    pages = getattr(image, "n_frames", 1) if image.format == "TIFF" else 1
    for page in range(min(pages, MAX_FRAMES)):
        image.seek(page)
        which = f" {page + 1} of {pages}" if pages > 1 else ""
        caption = f"[Image{which}: {image.format}, {image.width} by {image.height} pixels"
        if image.format in ("GIF", "PNG", "WEBP", "AVIF") and getattr(image, "is_animated", False):
            caption += ". It is animated, and this is its first frame"
        if max(image.size) > MAX_SIDE:
            caption += f". It is shrunk to fit {MAX_SIDE:,}, so small print may be lost"
        yield Picture(f"{caption}]", functools.partial(_drawn, data, page))
    if pages > MAX_FRAMES:
        yield f"[Only the first {MAX_FRAMES:,} are shown.]\n"


def encoded(image: PIL.Image.Image, *, photo: bool = False) -> Image:
    """Lossless where that fits, since JPEG blurs small print."""
    if not photo and len(data := _saved(image, "PNG", compress_level=3)) <= MAX_BYTES:
        return Image(data, "image/png")
    while len(data := _saved(image, "JPEG", quality=85)) > MAX_BYTES:
        image = ImageOps.scale(image, 0.8)
    return Image(data, "image/jpeg")


def _opened(data: bytes) -> PIL.Image.Image:
    formats: tuple[str, ...] = _FORMATS
    if data[4:8] == b"ftyp":
        import pi_heif

        pi_heif.register_heif_opener(decode_threads=1)
        formats = (*formats, "HEIF")
    try:
        with warnings.catch_warnings(action="ignore"):
            return PIL.Image.open(io.BytesIO(data), formats=formats)
    except PIL.Image.DecompressionBombError:
        raise ToolError(_TOO_LARGE) from None
    except PIL.UnidentifiedImageError:
        raise ToolError("This image is damaged and cannot be read.") from None


def _drawn(data: bytes, page: int) -> Image:
    try:
        image = _opened(data)
        image.seek(page)
        photo = image.format in _PHOTOS
        image.draft(None, (MAX_SIDE, MAX_SIDE))
        if image.width * image.height > MAX_PIXELS:
            raise ToolError(_TOO_LARGE)
        ImageOps.exif_transpose(image, in_place=True)
        image = _in_eight_bits(image)
        image.thumbnail((MAX_SIDE, MAX_SIDE))
        return encoded(_opaque(image), photo=photo)
    except ToolError:
        raise
    except MemoryError:
        raise ToolError("This image is too large to read in `tool_memory_mb`, which [limits] sets.") from None
    except Exception as error:
        raise ToolError(f"This image is damaged and cannot be read ({error!s:.200}).") from None


def _in_eight_bits(image: PIL.Image.Image) -> PIL.Image.Image:
    if image.mode.startswith(("I", "F")):
        # A plain conversion clips, and turns nearly all of it white.
        image = image.convert("F")
        scale = 255 / (max(image.getextrema()) or 1)  # type: ignore[operator]  # One band gives two numbers.
        return image.point(lambda value: value * scale).convert("L")
    mode = "RGBA" if image.has_transparency_data else "L" if image.mode in ("1", "L") else "RGB"
    return image if image.mode == mode else image.convert(mode)


def _opaque(image: PIL.Image.Image) -> PIL.Image.Image:
    """On white, as a person sees it. A provider may put black text on black."""
    if image.mode == "RGBA":
        image = PIL.Image.alpha_composite(PIL.Image.new("RGBA", image.size, "white"), image).convert("RGB")
    image.info = {}
    return image


def _saved(image: PIL.Image.Image, format: str, **options: int) -> bytes:
    image.save(output := io.BytesIO(), format, **options)
    return output.getvalue()
