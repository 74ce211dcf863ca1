"""Any bytes become an image that the API takes, or a tool error."""

import base64
import io
import os

import pytest
from PIL import Image

from agentd.errors import ToolError
from agentd.tools.images import image_block
from agentd.tools.parser_process import in_a_process


def saved(image, kind="png", **options):
    file = io.BytesIO()
    image.save(file, kind, **options)
    return file.getvalue()


def as_sent(data):
    source = image_block(data)["source"]
    image = Image.open(io.BytesIO(base64.b64decode(source["data"])))
    assert source["media_type"] == image.get_format_mimetype()
    return image


@pytest.mark.parametrize("kind", ["png", "jpeg", "gif", "webp", "bmp", "tiff"])
def test_each_format_is_sent_as_one_that_the_api_takes(kind):
    image = as_sent(saved(Image.new("RGB", (30, 20), "red"), kind))
    assert image.format in ("PNG", "JPEG")
    assert image.size == (30, 20)


@pytest.mark.parametrize(("size", "sent"), [((9000, 450), (2000, 100)), ((1, 9000), (1, 2000))])
def test_a_large_image_is_scaled(size, sent):
    assert as_sent(saved(Image.new("L", size))).size == sent


def test_a_photo_is_turned_upright():
    exif = Image.Exif()
    exif[0x0112] = 6
    assert as_sent(saved(Image.new("RGB", (30, 20)), "jpeg", exif=exif)).size == (20, 30)


@pytest.mark.parametrize(
    ("mode", "colour", "grey"), [("RGBA", (0, 0, 0, 0), 255), ("I;16", 128 * 256, 128)]
)
def test_an_image_looks_as_it_does_in_a_viewer(mode, colour, grey):
    assert as_sent(saved(Image.new(mode, (2, 2), colour))).getpixel((0, 0)) == (grey,) * 3


def test_an_image_that_does_not_compress_is_sent_as_a_jpeg():
    noise = Image.frombytes("RGB", (800, 800), os.urandom(800 * 800 * 3))
    assert as_sent(saved(noise)).format == "JPEG"


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (lambda: b"", "damaged"),
        (lambda: saved(Image.new("RGB", (300, 300)))[:60], "damaged"),
        (lambda: saved(Image.new("RGB", (3000, 300)))[:60], "damaged"),
        (lambda: saved(Image.new("1", (9000, 9000))), "80 megapixels"),
        (lambda: bytes(51 * 1024 * 1024), "50 MB"),
    ],
)
def test_a_bad_image_is_refused_with_the_cause(data, cause):
    with pytest.raises(ToolError, match=cause):
        image_block(data())


def test_a_parser_that_needs_too_much_memory_fails_alone():
    with pytest.raises(ToolError, match="2 GB"):
        in_a_process(bytearray, 3 * 1024**3)
