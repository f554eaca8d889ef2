import numpy as np
import pytest
import tifffile
from PIL import Image

from crosscheck._core.errors import UsageError
from crosscheck._core.pictures import builtin_pictures, read_picture

RNG = np.random.default_rng(0)
RGBA = RNG.integers(0, 256, (9, 13, 4), np.uint8)
DEEP = RNG.integers(0, 2**16, (9, 13, 4), np.uint16)
VOLUME = RNG.integers(0, 2**16, (6, 9, 13), np.uint16)


def assert_reads(path, channels_last):
    np.testing.assert_array_equal(read_picture(path).pixels, np.moveaxis(channels_last, -1, 0), strict=True)


@pytest.mark.parametrize("name", ["a.png", "with a space.PNG", "a.TiF", "[bold]é.tiff"])
@pytest.mark.parametrize("channels", [1, 2, 3, 4])
def test_eight_bit_files(tmp_path, name, channels):
    Image.fromarray(RGBA[..., :channels].squeeze()).save(tmp_path / name)
    assert_reads(tmp_path / name, RGBA[..., :channels])


@pytest.mark.parametrize("channels", [1, 2, 3, 4])
def test_sixteen_bit_png_keeps_every_bit(tmp_path, channels):
    codecs = pytest.importorskip("imagecodecs")
    (tmp_path / "a.png").write_bytes(codecs.png_encode(DEEP[..., :channels].squeeze().copy()))
    assert_reads(tmp_path / "a.png", DEEP[..., :channels])


@pytest.mark.parametrize("options", [{}, {"byteorder": ">"}, {"compression": "lzw"}, {"bigtiff": True}])
def test_sixteen_bit_tiff_keeps_every_bit(tmp_path, options):
    if "compression" in options:
        pytest.importorskip("imagecodecs")
    tifffile.imwrite(tmp_path / "a.tif", DEEP[..., :3], **options)
    assert_reads(tmp_path / "a.tif", DEEP[..., :3])


@pytest.mark.parametrize("name", ["a.png", "a.tif"])
def test_a_palette_gives_colours_not_indices(tmp_path, name):
    palette, indices = RGBA[0, :5, :3], RGBA[..., 0] % 5
    image = Image.fromarray(indices).convert("P")
    image.putpalette(palette.tobytes())
    image.save(tmp_path / name)
    pixels = read_picture(tmp_path / name).pixels
    np.testing.assert_array_equal(pixels >> 8 * (pixels.itemsize - 1), np.moveaxis(palette[indices], -1, 0))


def test_jpeg(tmp_path):
    Image.new("RGB", (13, 9), (200, 100, 50)).save(tmp_path / "a.JPG")
    pixels = read_picture(tmp_path / "a.JPG").pixels
    np.testing.assert_allclose(pixels, np.broadcast_to([[[200]], [[100]], [[50]]], (3, 9, 13)), atol=2)


@pytest.mark.parametrize("writer", ["at once", "page by page", "pillow"])
def test_pages_are_a_volume(tmp_path, writer):
    path = tmp_path / "a.tif"
    if writer == "at once":
        tifffile.imwrite(path, VOLUME)
    elif writer == "pillow":
        first, *others = map(Image.fromarray, VOLUME)
        first.save(path, save_all=True, append_images=others)
    else:
        for page in VOLUME:
            tifffile.imwrite(path, page, append=True)
    assert_reads(path, VOLUME[..., None])


@pytest.mark.parametrize(
    ("shape", "read"),
    [
        ((7,), (1, 7)),
        ((5, 3), (1, 5, 3)),
        ((5, 7, 3), (3, 5, 7)),
        ((3, 5, 7), (3, 5, 7)),
        ((6, 5, 7), (1, 6, 5, 7)),
    ],
)
def test_channels_of_a_bare_array(tmp_path, shape, read):
    np.save(tmp_path / "a.npy", np.zeros(shape, ">f4"))
    assert read_picture(tmp_path / "a.npy").pixels.shape == read


def test_extreme_pixels_are_scaled_exactly_and_announced(tmp_path):
    np.save(tmp_path / "a.npy", [[2.0**1000, np.nan], [-(2.0**998), np.inf]])
    picture = read_picture(tmp_path / "a.npy")
    np.testing.assert_array_equal(picture.scaled, [[[0.5, 0], [-0.125, 0]]])
    assert "2 non-finite" in picture.describe()


@pytest.mark.parametrize("kept", [0, 0.02, 0.5, 0.9])
@pytest.mark.parametrize("name", ["a.png", "a.jpg", "a.tif", "a.npy"])
def test_a_truncated_file_is_named(tmp_path, name, kept, capfd):
    path, pixels = tmp_path / name, RNG.integers(0, 256, (6, 40, 50), np.uint8)
    if name == "a.npy":
        np.save(path, pixels)
    else:
        first, *others = map(Image.fromarray, pixels)
        first.save(path, **({"save_all": True, "append_images": others} if name == "a.tif" else {}))
    path.write_bytes(path.read_bytes()[: int(kept * path.stat().st_size)])
    with pytest.raises(UsageError, match=f"cannot read .*{name}"):
        read_picture(path)
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize(
    "array", [np.array([{}]), np.ones(3, complex), np.array(["a"]), np.ones((0, 5)), np.ones(())]
)
def test_an_array_that_is_no_image(tmp_path, array):
    np.save(tmp_path / "a.npy", array)
    with pytest.raises(UsageError, match=r"a\.npy"):
        read_picture(tmp_path / "a.npy")


def test_builtin_pictures_are_not_square_and_hold_the_stereo_pair():
    stereo, *others = pictures = builtin_pictures()
    assert all(len(set(picture.size)) == len(picture.size) for picture in pictures)
    assert "7% not finite" in stereo.describe()
    assert any(len(picture.size) == 3 for picture in others)
