"""Images as the API takes them. One that it refuses would fail every later call of its actor.

Pillow is slow to import, so import this module on first use.
"""

import base64
import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from PIL import Image, ImageOps, UnidentifiedImageError

from agentd.errors import ToolError
from agentd.tools.parser_process import in_a_process

LONGEST_SIDE = 2000  # pixels: the API's limit for a request with many images
MAX_IMAGE_BYTES = 50 * 1024 * 1024
MAX_IMAGE_PIXELS = 80_000_000
_FORMATS = ("PNG", "JPEG", "GIF", "WEBP", "BMP", "TIFF")
_ENCODED_BYTES = 1024 * 1024  # the size to aim for, since an image is sent again with every call
_SMALL_BYTES = 256 * 1024
_TOO_LARGE = "The image is larger than the limit of 50 MB or 80 megapixels."

warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)  # our limit is lower


def image_block(data: bytes) -> dict[str, Any]:
    """A checked and scaled content block, or a ToolError. It blocks, so call it from a thread."""
    if len(data) > MAX_IMAGE_BYTES:
        raise ToolError(_TOO_LARGE)
    with _opened(data) as image:
        is_small = len(data) <= _SMALL_BYTES and max(image.size) <= LONGEST_SIDE
    # A small image takes less time than a process takes to start.
    return _convert(data) if is_small else in_a_process(_convert, data)


def as_block(image: Image.Image, *, is_photo: bool) -> dict[str, Any]:
    """Encodes the pixels afresh, so that nothing odd in the original file reaches the API."""
    image = _on_white(image)
    image.thumbnail((LONGEST_SIDE, LONGEST_SIDE))
    choices: list[tuple[str, dict[str, int]]] = [] if is_photo else [("png", {})]
    choices += [("jpeg", {"quality": quality}) for quality in (85, 60, 30)]
    for kind, options in choices:
        encoded = io.BytesIO()
        image.save(encoded, kind, **options)
        if encoded.tell() <= _ENCODED_BYTES:
            break
    data = base64.b64encode(encoded.getvalue()).decode()
    source = {"type": "base64", "media_type": f"image/{kind}", "data": data}
    return {"type": "image", "source": source}


def _convert(data: bytes) -> dict[str, Any]:
    with _opened(data) as image:
        is_photo = image.format in ("JPEG", "MPO")
        image.draft("RGB", (LONGEST_SIDE, LONGEST_SIDE))
        return as_block(ImageOps.exif_transpose(image), is_photo=is_photo)


@contextmanager
def _opened(data: bytes) -> Iterator[Image.Image]:
    """Reads only the header. Whatever then goes wrong with the image is a ToolError."""
    try:
        with Image.open(io.BytesIO(data), formats=_FORMATS) as image:
            if image.width * image.height > MAX_IMAGE_PIXELS:
                raise ToolError(_TOO_LARGE)
            yield image
    except ToolError:
        raise
    except Image.DecompressionBombError:
        raise ToolError(_TOO_LARGE) from None
    except UnidentifiedImageError:
        raise ToolError(f"The image is damaged, or is none of {', '.join(_FORMATS)}.") from None
    except Exception as error:  # Pillow's decoders raise errors of many kinds
        raise ToolError(f"The image is damaged: {error}.") from None


def _on_white(image: Image.Image) -> Image.Image:
    """The image in plain RGB, as a viewer would show it."""
    if image.mode.startswith("I;16"):  # converting would turn all but the darkest greys white
        image = image.convert("I").point(lambda grey: grey / 256)
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    plain = image.convert("RGB")
    plain.info.clear()
    return plain
