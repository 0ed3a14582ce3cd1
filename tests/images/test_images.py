import io

import numpy as np
import pytest

import gpukmeans as gk

Image = pytest.importorskip("PIL.Image")
ImageCms = pytest.importorskip("PIL.ImageCms")


def distances(image, palette):
    """Return the squared distance from each pixel to each colour, as they show over black."""

    def shown(colors):
        colors = colors.astype(float)
        if colors.shape[1] in (2, 4):
            colors[:, :-1] *= colors[:, -1:] / {"uint8": 255, "uint16": 65535}.get(
                image.dtype.name, 1
            )
        return colors

    rows = shown(image.reshape(image.shape[0] * image.shape[1], -1))
    return np.square(rows[:, None] - shown(palette.reshape(len(palette), -1))).sum(axis=2)


def reopened(result, tmp_path):
    result.save(tmp_path / "out.png")
    return Image.open(io.BytesIO((tmp_path / "out.png").read_bytes()))


@pytest.fixture
def photo(rng):
    return rng.integers(1, 256, (20, 30, 3), dtype=np.uint8)


@pytest.mark.parametrize("dtype", ["u1", "u2", "f4", "f8"])
@pytest.mark.parametrize("channels", [(), (1,), (2,), (3,), (4,)])
def test_each_pixel_gets_the_nearest_colour(rng, tmp_path, channels, dtype):
    top = {"u1": 255, "u2": 65535}.get(dtype, 1)
    image = (rng.uniform(0.01, 1, (20, 30, *channels)) * top).astype(dtype)
    image.flags.writeable = False
    result = gk.quantize(image, 7, random_state=0)
    assert (result.palette.shape, result.palette.dtype) == ((7, *channels), dtype)
    assert (result.indices.shape, result.indices.dtype) == ((20, 30), np.uint8)
    assert np.array_equal(result.indices.ravel(), distances(image, result.palette).argmin(axis=1))
    assert np.array_equal(np.asarray(result), result.palette[result.indices])
    saved = reopened(result, tmp_path)
    assert saved.mode == "P"
    assert np.array_equal(saved, result.indices)
    mode = ["L", "LA", "RGB", "RGBA"][channels[0] - 1 if channels else 0]
    shown = np.reshape(saved.convert("RGBA").convert(mode), image.shape)
    assert np.abs(shown - result.image / top * 255).max() <= 0.501


def test_colours_are_weighted_by_their_pixels():
    result = gk.quantize([[10] * 9 + [20], [200] * 5 + [210] * 5], 2, random_state=0)
    assert result.palette.tolist() == [11, 205]
    assert repr(result) == "Quantized(n_colors=2, height=2, width=10)"


@pytest.mark.parametrize("values", [np.uint8([9, 9, 200]), np.array([0.1, 0.7]), np.uint16([7])])
def test_an_image_with_few_colours_is_unchanged(rng, values):
    image = rng.choice(values, (8, 8, 3))
    result = gk.quantize(image, 256)
    assert np.array_equal(result.image, image)
    assert len(result.palette) == len(np.unique(image.reshape(-1, 3), axis=0))


@pytest.mark.parametrize("seed", range(8))
def test_rounding_wastes_no_colour(seed):
    image = np.random.default_rng(seed).integers(252, 256, (40, 40, 4), dtype=np.uint8)
    result = gk.quantize(image, 100, random_state=seed)
    assert len(np.unique(result.image.reshape(-1, 4), axis=0)) == len(result.palette) == 100


@pytest.mark.parametrize("scale", [np.uint8(1), 1 / 255])
@pytest.mark.parametrize("channels", [2, 4])
def test_transparent_pixels_share_one_colour(rng, channels, scale):
    image = rng.integers(256, size=(10, 10, channels), dtype=np.uint8)
    image[..., -1] = 0
    assert not gk.quantize(image * scale, 3).palette.any()
    image[0], image[1, 0, :-1], image[1, 0, -1] = 255, 0, 255
    exact = gk.quantize(image * scale, 3)
    assert np.array_equal(exact.image, image * (image[..., -1:] > 0) * scale)
    # The black pixel is nearer to the transparent colour, and must not vanish.
    assert np.array_equal(gk.quantize(image * scale, 2).indices, image[..., -1] > 0)
    with pytest.raises(ValueError, match="Use at least 2"):
        gk.quantize(image, 1)


def test_a_soft_edge_leaves_a_solid_area_solid():
    image = np.full((10, 10, 4), 255, np.uint8)
    image[0, :, 3] = 200
    assert gk.quantize(image, 1).palette.tolist() == [[255] * 4]


@pytest.mark.parametrize("mode", ["1", "L", "LA", "P", "PA", "RGB", "CMYK", "YCbCr", "HSV", "RGBX"])
def test_pillow_modes_keep_their_colours(photo, mode):
    picture = Image.fromarray(photo[:5]).convert(mode)
    reduced = Image.fromarray(gk.quantize(picture, 256).image)
    assert np.array_equal(reduced.convert("RGBA"), picture.convert("RGBA"))


def test_a_transparent_index_or_level_is_kept(tmp_path):
    deep = np.uint16([[300, 301, 40_000]])
    Image.fromarray(deep).save(tmp_path / "deep.png", transparency=301)
    assert gk.quantize(tmp_path / "deep.png").image.tolist() == [
        [[300, 65535], [0, 0], [40_000, 65535]]
    ]
    Image.fromarray(np.uint8([[5, 9]])).convert("P").save(tmp_path / "p.png", transparency=9)
    assert gk.quantize(str(tmp_path / "p.png")).image.tolist() == [[[5, 5, 5, 255], [0] * 4]]


@pytest.mark.parametrize("name", ["in.png", "in.tiff"])
def test_a_file_is_turned_upright_and_keeps_its_profile(tmp_path, photo, name):
    exif, profile = Image.Exif(), ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    exif[0x0112] = 6
    Image.fromarray(photo[:5]).save(tmp_path / name, exif=exif, icc_profile=profile)
    saved = reopened(gk.quantize(tmp_path / name, 256), tmp_path)
    assert np.array_equal(saved.convert("RGB"), np.rot90(photo[:5], -1))
    assert saved.info["icc_profile"] == profile
    assert not saved.getexif()


def test_what_a_palette_cannot_hold_is_saved_as_a_plain_png(tmp_path, photo):
    result = gk.quantize(photo, 300, random_state=0)
    assert result.indices.max() == 299
    assert np.array_equal(reopened(result, tmp_path), result.image)
    grey = Image.fromarray(photo[..., 0])
    grey.info["icc_profile"] = bytes(16) + b"GRAY" + bytes(108)
    saved = reopened(gk.quantize(grey, 4), tmp_path)
    assert (saved.mode, saved.info["icc_profile"]) == ("L", grey.info["icc_profile"])


@pytest.mark.parametrize(
    ("image", "options", "message"),
    [
        (np.zeros((3, 8, 8)), {}, "channels last"),
        (np.zeros((0, 8)), {}, r"shape \(0, 8\)"),
        (np.full((2, 2), 255.0), {}, "between 0 and 1"),
        (np.full((2, 2), np.nan), {}, "a NaN"),
        ([[-1, 5]], {}, "from -1 to 5"),
        ([[1, 5]], {"n_colors": 0}, "n_colors=0"),
        ([[1, 5]], {"device": "tpu"}, "tpu"),
    ],
)
def test_bad_arguments_are_named(image, options, message):
    with pytest.raises(ValueError, match=message):
        gk.quantize(image, **options)


def test_bad_files_are_named(tmp_path, photo):
    path, frames = tmp_path / "in.png", [Image.fromarray(photo), Image.fromarray(~photo)]
    with pytest.raises(FileNotFoundError):
        gk.quantize(path)
    frames[0].save(path)
    for data in (path.read_bytes()[:200], b"text"):
        path.write_bytes(data)
        with pytest.raises(ValueError, match=r"in\.png is damaged"):
            gk.quantize(path)
    frames[0].save(path, save_all=True, append_images=frames[1:])
    with pytest.raises(ValueError, match="has 2 frames"):
        gk.quantize(path)
    with pytest.raises(ValueError, match=r"End the name in \.png"):
        gk.quantize(photo).save(tmp_path / "out.jpg")


@pytest.mark.parametrize("name", ["a.png", "a.tif", "planar.tif"])
@pytest.mark.parametrize("channels", [3, 4])
def test_a_dim_file_of_16_bit_colour_keeps_its_bits(rng, tmp_path, name, channels):
    codecs, tifffile = pytest.importorskip("imagecodecs"), pytest.importorskip("tifffile")
    colors = np.array([[30, 80, 210, 65535], [200, 50, 20, 65535], [110, 240, 130, 40000]], "u2")
    image, path = colors[rng.integers(3, size=(12, 16)), :channels].copy(), tmp_path / name
    if name == "a.png":
        path.write_bytes(codecs.png_encode(image))
    else:
        planar = {"planarconfig": "separate"} if name == "planar.tif" else {}
        stored = np.moveaxis(image, 2, 0) if planar else image
        tifffile.imwrite(path, stored, photometric="rgb", **planar)
    result = gk.quantize(path, 3)
    assert np.array_equal(result.image, image)
    result.save(tmp_path / "out.png")
    assert np.array_equal(codecs.png_decode((tmp_path / "out.png").read_bytes()), image)


@pytest.mark.filterwarnings("error::gpukmeans.DriftWarning")
def test_faint_pixels_do_not_take_the_palette(rng):
    image = rng.integers(0, 256, (40, 40, 4), dtype=np.uint8)
    image[..., 3] = 2
    solid = [[200, 30, 30, 255], [230, 120, 30, 255], [150, 30, 120, 255], [120, 80, 30, 255]]
    image[:12] = np.repeat(solid, 10, axis=0)
    assert np.array_equal(gk.quantize(image, 8, random_state=0).image[:12], image[:12])
