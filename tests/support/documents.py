"""Documents for the tools to read."""


def pdf(*pages):
    """A PDF with one line of text on each page. PDFium rebuilds the index that it lacks."""
    font = "<</Font<</F<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>>>>>"
    kids = " ".join(f"{3 + 2 * number} 0 R" for number in range(len(pages)))
    objects = ["<</Type/Catalog/Pages 2 0 R>>", f"<</Type/Pages/Kids[{kids}]/Count {len(pages)}>>"]
    for text in pages:
        drawing = f"BT /F 12 Tf 20 100 Td ({text}) Tj ET" if text else ""
        page = (
            f"/Parent 2 0 R/MediaBox[0 0 200 200]/Resources{font}/Contents {len(objects) + 2} 0 R"
        )
        objects += [
            f"<</Type/Page{page}>>",
            f"<</Length {len(drawing)}>>stream\n{drawing}\nendstream",
        ]
    body = "".join(f"{number} 0 obj\n{text}\nendobj\n" for number, text in enumerate(objects, 1))
    return f"%PDF-1.4\n{body}trailer<</Root 1 0 R>>\n%%EOF".encode()
