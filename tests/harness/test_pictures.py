import io
import json
import shlex
import struct
import zlib
from pathlib import Path

import imagecodecs
import numpy as np
import pytest
import tifffile
import torch
from PIL import Image

import crosscheck
import torch_impl
from crosscheck._cases.case import parse_id
from crosscheck._core.errors import UsageError
from crosscheck._core.pictures import Picture, builtin_pictures
from crosscheck._engine.usage import unused_pictures
from crosscheck._files.images import read_picture, read_pictures

RNG = np.random.default_rng(0)
RGBA = RNG.integers(0, 256, (9, 13, 4), np.uint8)
DEEP = RNG.integers(0, 2**16, (9, 13, 4), np.uint16)
VOLUME = RNG.integers(0, 2**16, (6, 9, 13), np.uint16)


def assert_reads(path, channels_last):
    picture = read_picture(path)
    np.testing.assert_array_equal(picture.pixels, np.moveaxis(channels_last, -1, 0), strict=True)
    return picture.describe()


@pytest.mark.parametrize("name", ["a.png", "with a space.PNG", "a.TiF", "[bold]é.tiff"])
@pytest.mark.parametrize("channels", [1, 2, 3, 4])
def test_eight_bit_files(tmp_path, name, channels):
    Image.fromarray(RGBA[..., :channels].squeeze()).save(tmp_path / name)
    assert_reads(tmp_path / name, RGBA[..., :channels])


@pytest.mark.parametrize("channels", [1, 2, 3, 4])
def test_sixteen_bit_png_keeps_every_bit(tmp_path, channels):
    (tmp_path / "a.png").write_bytes(imagecodecs.png_encode(DEEP[..., :channels].squeeze().copy()))
    assert_reads(tmp_path / "a.png", DEEP[..., :channels])


@pytest.mark.parametrize("options", [{}, {"byteorder": ">"}, {"compression": "lzw"}, {"bigtiff": True}])
def test_sixteen_bit_tiff_keeps_every_bit(tmp_path, options):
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


# What each orientation's stored pixels must go through, from the EXIF standard.
SHOWN = {
    1: lambda a: a,
    2: np.fliplr,
    3: lambda a: np.rot90(a, 2),
    4: np.flipud,
    5: lambda a: a.swapaxes(0, 1),
    6: lambda a: np.rot90(a, -1),
    7: lambda a: np.rot90(a, 2).swapaxes(0, 1),
    8: np.rot90,
}


def png_chunk(kind, content):
    return struct.pack(">I", len(content)) + kind + content + struct.pack(">I", zlib.crc32(kind + content))


@pytest.mark.parametrize("orientation", SHOWN)
def test_pictures_are_turned_upright(tmp_path, orientation):
    (exif := Image.Exif())[274] = orientation
    image, shown = Image.fromarray(RGBA[..., :3]), SHOWN[orientation]
    image.save(tmp_path / "plain.jpg")
    image.save(tmp_path / "a.jpg", exif=exif)
    said = assert_reads(tmp_path / "a.jpg", shown(np.asarray(Image.open(tmp_path / "plain.jpg"))))
    assert (f"turned upright from orientation {orientation}" in said) == (orientation != 1)
    for mode in ("RGB", "CMYK"):
        image.convert(mode).save(tmp_path / "a.tif", exif=exif)
        assert_reads(tmp_path / "a.tif", shown(RGBA[..., :3]))
    png = imagecodecs.png_encode(DEEP)
    (tmp_path / "a.png").write_bytes(png[:33] + png_chunk(b"eXIf", exif.tobytes()[6:]) + png[33:])
    assert_reads(tmp_path / "a.png", shown(DEEP))


def test_damaged_exif_costs_no_pixels(tmp_path):
    Image.fromarray(RGBA).save(tmp_path / "a.png", exif=b"Exif\0\0not what it should be")
    assert "EXIF is damaged" in assert_reads(tmp_path / "a.png", RGBA)


@pytest.mark.parametrize(
    ("name", "mode", "colour", "shown"),
    [
        ("a.jpg", "CMYK", (0, 255, 255, 51), (204, 0, 0)),
        ("a.tif", "CMYK", (0, 255, 255, 51), (204, 0, 0)),
        ("a.tif", "YCbCr", (76, 85, 255), (255, 0, 0)),
    ],
)
def test_other_colours_become_rgb(tmp_path, name, mode, colour, shown):
    Image.new(mode, (8, 8), colour).save(tmp_path / name)
    picture = read_picture(tmp_path / name)
    np.testing.assert_allclose(picture.pixels[:, 4, 4], shown, atol=2)
    assert f"{mode} converted to RGB" in picture.describe()


def grey_inks_profile():
    """An ICC profile by which any mix without black ink has the lightness of sRGB's grey 119."""
    ramp, identity = bytes(range(256)), (np.eye(3) * 2**16).astype(">i4").tobytes()
    table = (
        b"mft1"
        + bytes([0, 0, 0, 0, 4, 3, 2, 0])
        + identity
        + ramp * 4
        + bytes([128, 128, 128, 0, 128, 128] * 8)
        + ramp * 3
    )
    header = struct.pack(">I4xI12s12x4s88x", 144 + len(table), 2 << 24, b"prtrCMYKLab ", b"acsp")
    return header + struct.pack(">I4sII", 1, b"A2B0", 144, len(table)) + table


@pytest.mark.parametrize("name", ["a.jpg", "a.tif"])
def test_inks_go_through_their_profile(tmp_path, name):
    Image.new("CMYK", (8, 8), (0, 255, 255, 0)).save(tmp_path / name, icc_profile=grey_inks_profile())
    picture = read_picture(tmp_path / name)
    np.testing.assert_allclose(picture.pixels, np.full((3, 8, 8), 119), atol=2)
    assert "by its colour profile" in picture.describe()


def test_inks_that_cannot_be_converted_are_announced(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", np.float32(RGBA), photometric="separated")
    assert "left as they are stored" in assert_reads(tmp_path / "a.tif", np.float32(RGBA))


def test_a_palette_of_one_bit(tmp_path):
    bits, palette = RGBA[..., 0] > 127, np.uint16([[65535, 0], [0, 4000], [9, 65535]])
    path = tmp_path / "a.tif"
    tifffile.imwrite(path, bits, metadata=None, extratags=[(65000, "H", 6, palette.ravel())])
    with tifffile.TiffFile(path, mode="r+") as tiff:
        tiff.pages[0].tags["PhotometricInterpretation"].overwrite(3)
        tiff.filehandle.seek(tiff.pages[0].tags[65000].offset)
        tiff.filehandle.write(struct.pack("<H", 320))  # tifffile itself writes no such ColorMap.
    assert_reads(path, palette.T[bits.astype(int)])


def test_white_stored_as_zero(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", DEEP[..., 0], photometric="miniswhite")
    assert "inverted" in assert_reads(tmp_path / "a.tif", 65535 - DEEP[..., :1])


def test_a_bilevel_picture_holds_ones(tmp_path):
    Image.fromarray(RGBA[..., 0] > 127).save(tmp_path / "a.png")
    np.testing.assert_array_equal(
        read_picture(tmp_path / "a.png").pixels.view(np.uint8)[0], RGBA[..., 0] > 127
    )


def test_sixteen_bit_colour_in_other_formats(tmp_path):
    colours = DEEP[..., :3].copy()
    (tmp_path / "a.ppm").write_bytes(b"P6\n# note\n13 9\n65535\n" + colours.astype(">u2").tobytes())
    (tmp_path / "a.jp2").write_bytes(imagecodecs.jpeg2k_encode(colours, reversible=True))
    (tmp_path / "text.ppm").write_bytes(b"P3 1 1 65535 65535 0 514 ")
    assert_reads(tmp_path / "a.ppm", colours)
    assert_reads(tmp_path / "a.jp2", colours)
    assert "read at 8 bits" in assert_reads(tmp_path / "text.ppm", np.uint8([[[255, 0, 2]]]))


@pytest.mark.parametrize("name", ["a.gif", "a.png", "a.webp"])
def test_an_animation_says_what_was_left_out(tmp_path, name):
    first, *others = (Image.new("RGB", (13, 9), (red, 0, 9)) for red in (50, 150, 250))
    first.save(tmp_path / name, save_all=True, append_images=others, lossless=True)
    assert "the first of 3 frames, and the rest left out" in assert_reads(tmp_path / name, np.asarray(first))


@pytest.mark.parametrize("options", [{}, {"metadata": None}, {"metadata": None, "subfiletype": 1}])
def test_a_thumbnail_in_front_is_passed_over(tmp_path, options):
    with tifffile.TiffWriter(tmp_path / "a.tif") as tiff:
        tiff.write(RGBA[::3, ::3], **options)
        tiff.write(RGBA, **{**options, "subfiletype": 0})
    assert "left out: 1 page of 3x5" in assert_reads(tmp_path / "a.tif", RGBA)


def test_one_odd_page_in_a_stack(tmp_path):
    pages = [*VOLUME[:3], VOLUME[0, :4, :4], *VOLUME[3:], *VOLUME]
    first, *others = map(Image.fromarray, pages)
    first.save(tmp_path / "a.tif", save_all=True, append_images=others)
    said = assert_reads(tmp_path / "a.tif", np.concatenate([VOLUME, VOLUME])[..., None])
    assert "12 pages" in said and "left out: 1 page of 4x4" in said


@pytest.mark.parametrize(
    ("shape", "ndim", "axes", "read"),
    [
        ((7,), None, "W", (1, 7)),
        ((5, 3), None, "H, W", (1, 5, 3)),
        ((5, 7, 3), None, "H, W, C", (3, 5, 7)),
        ((3, 5, 7), None, "C, H, W", (3, 5, 7)),
        ((3, 5, 7), 3, "D, H, W", (1, 3, 5, 7)),
        ((6, 5, 7), None, "D, H, W", (1, 6, 5, 7)),
        ((6, 5, 7), 2, "C, H, W", (6, 5, 7)),
        ((8, 9, 7), 2, "H, W, C", (7, 8, 9)),
        ((1, 3, 5, 7), None, "N, C, H, W", (3, 5, 7)),
        ((1, 3, 5, 7), 3, "C, D, H, W", (1, 3, 5, 7)),
        ((1, 5, 7, 3), None, "N, H, W, C", (3, 5, 7)),
        ((1, 5, 7, 3), 3, "D, H, W, C", (3, 1, 5, 7)),
        ((1, 6, 8, 9), 2, "N, C, H, W", (6, 8, 9)),
        ((8, 3, 5, 7), None, "N, C, H, W", (24, 5, 7)),
        ((1, 1, 6, 5, 7), None, "N, C, D, H, W", (1, 6, 5, 7)),
    ],
)
def test_the_axes_of_a_bare_array(tmp_path, shape, ndim, axes, read):
    np.save(tmp_path / "a.npy", array := RNG.normal(size=shape).astype(">f4"))
    picture = read_picture(tmp_path / "a.npy", ndim)
    expected = np.moveaxis(array, -1, 0) if axes.endswith("C") else array
    np.testing.assert_array_equal(
        picture.pixels, np.float32(expected.reshape(read)).astype("=f4"), strict=True
    )
    assert f"shape {shape} read as ({axes})" in picture.describe()


def test_every_image_in_a_file_of_arrays(tmp_path):
    np.savez(npz := tmp_path / "a.npz", step=3, image=RGBA, names=["a"], wave=[1 + 2j, 3 - 4j])
    torch.save(
        {"batch": {"x": torch.ones(1, 3, 5, 7).bfloat16()}, "loss": torch.tensor(1.0)}, tmp_path / "a.pt"
    )
    image, wave, x = read_pictures([str(npz), str(tmp_path / "a.pt"), f"{npz}:wave"], None, 2**20)
    assert (image.name, image.size) == (
        f"{npz}:image",
        (9, 13),
    ) and "as no images: step, names" in image.describe()
    assert wave.pixels.tolist() == [[1, 3], [2, -4]]
    assert x.name.endswith("a.pt:batch.x") and (x.scaled == np.full((3, 5, 7), 0.5)).all()


@pytest.mark.parametrize(
    ("dtype", "marks"),
    [("f4", [-3.4e38]), ("f4", [-3.4e38, 3.402e38, 1e20]), ("f8", [-1.79e308]), ("i4", [-(2**31)])],
)
def test_no_data_values_do_not_drown_the_real_pixels(dtype, marks):
    picture = Picture("a", np.array([[3, -6, *marks]], dtype))
    assert picture.scaled.tolist() == [[3 / 8, -6 / 8] + [0] * len(marks)]
    assert f"{len(marks)} no-data values" in picture.describe()


def test_a_declared_no_data_value_and_a_wide_range(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", np.float32([[3, -9999]]), extratags=[(42113, "s", 0, "-9999")])
    assert read_picture(tmp_path / "a.tif").scaled.tolist() == [[[0.75, 0]]]
    assert Picture("a", 10.0 ** np.arange(38)[None]).scaled.all()


def test_a_large_picture_is_thinned_and_says_so():
    pixels = RNG.integers(0, 256, (40, 60, 90), np.uint8)
    thinned = Picture("a", pixels).thinned(14 * 20 * 30)
    np.testing.assert_array_equal(thinned.pixels, pixels[::3, ::3, ::3])
    assert "60x90, 40 channels" in thinned.describe() and "to 20x30, 14 channels" in thinned.describe()
    assert "thinned" not in Picture("a", pixels).thinned(pixels.size).describe()


def claims(format, side):
    """A file of a few bytes whose header gives it that many rows and columns."""
    Image.new("RGB", (13, 9)).save(content := io.BytesIO(), format)
    small = content.getvalue()
    if format == "PNG":
        return small[:8] + png_chunk(b"IHDR", struct.pack(">II", side, side) + small[24:29]) + small[33:]
    if format == "TIFF":
        with tifffile.TiffFile(io.BytesIO(small)) as tiff:
            places = [
                tiff.pages[0].tags[name].valueoffset for name in ("ImageWidth", "ImageLength", "RowsPerStrip")
            ]
        for place in places:
            small = small[:place] + struct.pack("<H", side) + small[place + 2 :]
        return small
    layout, old = {"JPEG": (">HH", (9, 13)), "GIF": ("<HH", (13, 9)), "BMP": ("<II", (13, 9))}[format]
    return small.replace(struct.pack(layout, *old), struct.pack(layout, side, side))


@pytest.mark.parametrize("side", [20_000, 60_000])
@pytest.mark.parametrize("format", ["PNG", "JPEG", "GIF", "BMP", "TIFF"])
def test_a_small_file_that_claims_a_huge_picture_is_refused(tmp_path, format, side):
    (tmp_path / "a").write_bytes(claims(format, side))
    usual = Image.MAX_IMAGE_PIXELS
    with pytest.raises(UsageError, match="over the limit of 268,435,456 pixels"):
        read_picture(tmp_path / "a")
    assert usual == Image.MAX_IMAGE_PIXELS


def test_a_tiff_that_claims_a_huge_stack_is_refused(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", VOLUME, ome=True, metadata={"axes": "ZYX"})
    ome = tifffile.tiffcomment(tmp_path / "a.tif").replace('SizeZ="6"', 'SizeZ="100000000"')
    for description in (ome, '{"shape": [100000000, 9, 13]}'):
        tifffile.imwrite(tmp_path / "a.tif", VOLUME[0], metadata=None, description=description)
        with pytest.raises(UsageError, match="over the limit"):
            read_picture(tmp_path / "a.tif")


def test_too_many_images_are_refused_before_any_is_opened():
    with pytest.raises(UsageError, match="over the limit of 10,000"):
        crosscheck.run([f"{number}.png" for number in range(10_001)])


def test_every_report_starts_with_how_each_image_was_read(command):
    np.savez("a.npz", image=RNG.normal(size=(1, 3, 5, 7)))
    Image.new("CMYK", (13, 9)).save("b.jpg")
    case = "sample-linear-zeros-2d-float32@a.npz"
    flags = ["--case", case, "--backend", "portable", "--order", 0, "--json", "r.json", "--report", "r.html"]
    finished = command("run", "a.npz", "b.jpg", *flags)
    report, page = json.loads(Path("r.json").read_text()), Path("r.html").read_text()
    assert finished.code == 0 and finished.out.splitlines()[1:3] == [f"  {line}" for line in report["inputs"]]
    assert "read as (N, C, H, W)" in report["inputs"][0] and "CMYK converted to RGB" in report["inputs"][1]
    assert all(page.index(line) < page.index("<table>") for line in report["inputs"])
    assert [line for line in report["not_checked"] if "used it" in line] == [
        "b.jpg: no case of this run used it"
    ]


@pytest.mark.parametrize(
    ("case", "unused"),
    [("sample-linear-zeros-2d-float32", 1), ("inside-2d-float64", 2), ("pixel_grid-2d", 2)],
)
def test_an_image_is_unused_unless_its_pixels_are_in_the_call(case, unused):
    pictures = [Picture(name, VOLUME) for name in "ab"]
    assert len(unused_pictures([parse_id(case)], pictures)) == unused


def test_a_replay_reads_the_array_as_its_run_did(command, monkeypatch):
    np.save("a.npy", RNG.normal(size=(1, 3, 5, 7)))
    right = torch_impl.sample
    monkeypatch.setattr(torch_impl, "sample", lambda *args, **kwargs: right(*args, **kwargs) + 1)
    flags = ["--case", "sample-linear-zeros-3d-float32", "--backend", "portable", "--order", 0]
    command("run", "a.npy", *flags, "--only", "ndim=3", "--json", "first.json")
    first = json.loads(Path("first.json").read_text())
    command(*shlex.split(first["failures"][0]["replay"])[1:], "--json", "again.json")
    again = json.loads(Path("again.json").read_text())
    assert "read as (C, D, H, W)" in first["inputs"][0] and again["inputs"] == first["inputs"]


def test_explain_takes_a_key_and_says_how_it_read_it(command, refused):
    np.savez("a.npz", image=np.arange(105.0).reshape(1, 3, 5, 7), grid=np.zeros((1, 2, 2, 2)))
    assert "image (1, 3, 5, 7), grid (1, 2, 2, 2)" in refused("explain", "a.npz", "--coords", 1, 2)
    said = command("explain", "a.npz:image", "--coords", 1, 2).out
    assert said.startswith("a.npz:image: 5x7, 3 channels") and "returns (9, 44, 79)" in said
    assert "also an input" in refused("run", "a.npz:image", "--json", "a.npz")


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


@pytest.mark.parametrize("array", [np.array([{}]), np.array(["a"]), np.ones((0, 5)), np.ones(())])
def test_an_array_that_is_no_image(tmp_path, array):
    np.save(tmp_path / "a.npy", array)
    with pytest.raises(UsageError, match=r"a\.npy"):
        read_picture(tmp_path / "a.npy")


def test_builtin_pictures_are_not_square_and_hold_the_stereo_pair():
    stereo, *others = pictures = builtin_pictures()
    assert all(len(set(picture.size)) == len(picture.size) for picture in pictures)
    assert "7% not finite" in stereo.describe()
    assert any(len(picture.size) == 3 for picture in others)
