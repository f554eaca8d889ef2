"""PNG, JPEG and the other formats that Pillow opens, as a viewer shows them."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from io import BytesIO
from pathlib import Path

import imagecodecs
import numpy as np
from PIL import ExifTags, Image, ImageCms, ImageFile, ImageOps, UnidentifiedImageError

from crosscheck._core.capacity import MOST_PIXELS
from crosscheck._core.errors import UsageError
from crosscheck._core.pictures import Picture
from crosscheck._files.axes import orientation_notes, upright

_OTHER_COLOURS = ("CMYK", "YCbCr", "LAB", "HSV")


def read(path: str) -> Picture:
    with opened(path) as image:
        notes = [f"{image.format} file"]
        # A PSD's frames are its layers, and it opens with them merged.
        frames = 1 if image.format == "PSD" else getattr(image, "n_frames", 1)
        if (count := max(frames, len(image.info.get("sizes", ())))) > 1:
            which = f"first of {count} frames" if frames > 1 else f"largest of {count} icons"
            notes.append(f"the {which}, and the rest left out")
        deep = _deep_pixels(image, path)
        if deep is None and (_loses_bits(image) or image.format == "AVIF"):
            notes.append("read at 8 bits a channel, and any more left out")
        try:
            orientation = image.getexif().get(ExifTags.Base.Orientation)
        except SyntaxError:
            orientation = None
            notes.append("its EXIF is damaged, and was ignored")
        notes += orientation_notes(orientation)
        if deep is not None:
            pixels = upright(np.moveaxis(np.atleast_3d(deep), -1, 0), orientation)
        else:
            pixels, conversions = as_shown(image)
            notes += conversions
    return Picture(path, pixels, notes=tuple(notes))


@contextmanager
def opened(path: str) -> Iterator[ImageFile.ImageFile]:
    """With our limit in place of Pillow's, which is below what cameras take. It raises at twice its own."""
    before, Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS, MOST_PIXELS // 2
    try:
        # Given a name, Pillow maps a TIFF into memory, and scrambles one that is turned on its side.
        with warnings.catch_warnings(action="ignore"), open(path, "rb") as file, Image.open(file) as image:
            yield image
    except Image.DecompressionBombError as error:
        raise UsageError(f"its size is over the limit of {MOST_PIXELS:,} pixels") from error
    except UnidentifiedImageError as error:
        raise UsageError(
            "it is not a PNG, JPEG, TIFF or other image that Pillow opens, nor a .npy, .npz, .pt or"
            " safetensors file; or its header is damaged"
        ) from error
    finally:
        Image.MAX_IMAGE_PIXELS = before


def as_shown(image: Image.Image) -> tuple[np.ndarray, list[str]]:
    """The current frame as `(C, H, W)`, upright and in grey or RGB, and what was converted."""
    notes = []
    image.info.pop("exif", None)  # Pillow would write it anew, which some cameras' tags do not survive.
    ImageOps.exif_transpose(image, in_place=True)
    profile = image.info.get("icc_profile") if image.mode == "CMYK" else None
    if profile and (inks := ImageCms.getOpenProfile(BytesIO(profile))).profile.xcolor_space == "CMYK":
        notes.append("CMYK converted to RGB by its colour profile")
        image = (
            ImageCms.profileToProfile(image, inks, ImageCms.createProfile("sRGB"), outputMode="RGB") or image
        )
    elif image.mode in _OTHER_COLOURS:
        notes.append(f"{image.mode} converted to RGB")
        image = image.convert("RGB")
    elif image.mode in ("P", "PA"):
        notes.append("a palette, read as its colours")
        image = image.convert("RGBA" if image.has_transparency_data else "RGB")
    # Pillow's own bools hold 255 for true.
    pixels = np.asarray(image.convert("L")) > 0 if image.mode == "1" else np.asarray(image)
    return np.moveaxis(np.atleast_3d(pixels), -1, 0), notes


def _loses_bits(image: Image.Image) -> bool:
    """Whether the file has more than the 8 bits that Pillow keeps of colours. It must not be loaded yet."""
    if image.mode[0] in "IF" or not (tiles := getattr(image, "tile", None)):
        return False
    decoder, _, _, arguments = tiles[0]
    if image.format == "PPM":
        return isinstance(arguments, tuple) and arguments[-1] > 255
    return decoder == "SGI16" or any(f";16{order}" in str(arguments) for order in "BLN")


def _deep_pixels(image: ImageFile.ImageFile, path: str) -> np.ndarray | None:
    """`(H, W, C)` with every bit, where Pillow would keep 8 and another decoder keeps all."""
    if image.format == "PNG" and _loses_bits(image):
        return imagecodecs.png_decode(Path(path).read_bytes())
    if image.format == "PPM" and _loses_bits(image) and image.tile[0][0] == "ppm":
        shape = (image.height, image.width, len(image.getbands()))
        return np.array(np.memmap(path, ">u2", "r", image.tile[0][2], shape), np.uint16)
    if image.format == "JPEG2000" and image.mode in ("LA", "RGB", "RGBA"):
        return imagecodecs.jpeg2k_decode(Path(path).read_bytes())
    return None
