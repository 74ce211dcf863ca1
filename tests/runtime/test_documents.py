"""Text is never misread or damaged, and `read` shows images, PDFs and notebooks."""

import io
import json

import pytest
from PIL import Image

from support.documents import pdf
from support.model import bash, call, in_turn


@pytest.fixture
def read(stack, model):
    async def read(*arguments):
        """Gives the text of each result, and how many images come with it."""
        model.script = in_turn([call("read", **given) for given in arguments], "done")
        await stack.run()
        contents = (result["content"] for result in model.requests[-1].results)
        return [(c, 0) if isinstance(c, str) else (c[0]["text"], len(c) - 1) for c in contents]

    return read


async def test_a_file_that_is_not_utf8_is_named_and_never_damaged(use, folder):
    files = {"latin.c": "// señor\nx = 1\n".encode("latin-1"), "wide.txt": "x".encode("utf-16")}
    files["japanese.txt"] = "表".encode("shift-jis")  # its second byte is a backslash
    for name, content in files.items():
        folder.write(name, content)
    shown, *refused = await use(
        call("read", path="latin.c"),
        call("read", path="wide.txt"),
        call("write", path="latin.c", content="// se\ufffdor\nx = 2\n"),
        call("write", path="wide.txt", content="y"),
        call("edit", path="latin.c", old="x = 1", new="é = 1"),
        call("edit", path="latin.c", old="se\ufffdor", new="sir"),
        call("edit", path="wide.txt", old="x", new="yz"),
        call("edit", path="japanese.txt", old="\\", new="/"),
    )
    assert shown.startswith("[The file is not UTF-8.")
    assert [text[0] == "!" and "not UTF-8" in text for text in refused] == [True] * 7
    assert {name: (folder.path / name).read_bytes() for name in files} == files


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (b"a\r\nb\r\n", b"1\r\n2\r\n"),
        (b"\xef\xbb\xbfa\r\n", b"\xef\xbb\xbf1\r\n2\r\n"),
        (b"a\r\nb\nc\n", b"1\n2\n"),
    ],
)
async def test_write_keeps_a_files_line_ends_and_byte_order_mark(use, folder, before, after):
    path = folder.path / folder.write("a.bat", before)
    await use(call("write", path="a.bat", content="1\n2\n"))
    assert path.read_bytes() == after


async def test_edit_replaces_all_with_the_line_end_of_each_place(use, folder):
    path = folder.path / folder.write("a.txt", b"x x\r\nx\nx")
    [told] = await use(call("edit", path="a.txt", old="x", new="1\n2", replace_all=True))
    assert told == "Edited a.txt 4 times, at lines 1, 2, 3."
    assert path.read_bytes() == b"1\r\n2 1\r\n2\r\n1\n2\n1\n2"


async def test_git_prints_names_as_they_are(use, folder):
    folder.repository({"café.py": ""})
    assert await use(bash("git ls-files")) == ["café.py"]


async def test_a_very_long_line_is_clipped_unless_it_is_read_alone(use, folder):
    folder.write("a.js", "x" * 30_000 + "\nnext")
    clipped, alone = await use(call("read", path="a.js"), call("read", path="a.js", limit=1))
    assert (
        clipped == f"1\t{'x' * 2000}[28,000 more characters. Read this line with limit 1.]\n2\tnext"
    )
    assert "x" * 30_000 in alone


async def test_an_image_reaches_the_model_and_a_damaged_one_does_not(read, folder):
    Image.new("RGB", (40, 30)).save(picture := io.BytesIO(), "png")
    folder.write("no-suffix", picture.getvalue())
    folder.write("torn.png", picture.getvalue()[:45])
    whole, (complaint, images) = await read({"path": "no-suffix"}, {"path": "torn.png"})
    assert whole == ("[The image no-suffix]", 1)
    assert complaint.startswith("torn.png: The image is damaged")
    assert images == 0


async def test_a_pdf_is_read_as_text_and_as_images_where_it_has_none(read, folder):
    folder.write("a.pdf", pdf("One", "", "Three", *[""] * 6))
    folder.write("torn.pdf", pdf("One")[:40])
    pages = (None, 3, "1-2", "10", "last")
    whole, third, two, beyond, unclear, torn = await read(
        *({"path": "a.pdf", "pages": given} for given in pages), {"path": "torn.pdf"}
    )
    assert whole[0].endswith('[No text: see image 5.]\n\n[Read on with pages "8-9".]')
    assert whole[1] == 5
    assert third == ("[Page 3 of 9]\nThree", 0)
    assert two == ("[Page 1 of 9]\nOne\n\n[Page 2 of 9]\n[No text: see image 1.]", 1)
    assert "pages 1 to 9" in beyond[0]
    assert '"1-5"' in unclear[0]
    assert "damaged" in torn[0]


async def test_a_notebook_is_read_as_cells_and_a_broken_one_as_text(use, folder):
    plot = {"data": {"image/png": "A" * 9000, "text/plain": ["<Figure>"]}}
    error = {"ename": "KeyError", "evalue": "1", "traceback": ["\x1b[31mKeyError\x1b[0m: 1"]}
    cells = [
        {"cell_type": "markdown", "source": f"![](data:image/png;base64,{'A' * 9000})"},
        {"cell_type": "code", "source": ["a\n", "b"], "outputs": [{"text": "1\n"}, plot, error]},
    ]
    folder.write("a.ipynb", json.dumps({"cells": cells}))
    folder.write("broken.ipynb", "<<<<<<< ours")
    shown, broken = await use(call("read", path="a.ipynb"), call("read", path="broken.ipynb"))
    assert [line.partition("\t")[2] for line in shown.splitlines()[1:]] == [
        *("[Cell 1: markdown]", "![](data:image/png;base64,…)", "[Cell 2: code]", "a", "b"),
        *("[Output]", "1", "<Figure> [image/png left out]", "KeyError: 1"),
    ]
    assert broken == "1\t<<<<<<< ours"
