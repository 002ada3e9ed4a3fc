"""A chart as PNG and PDF files, and as the images that the page embeds."""

import io
import zlib
from pathlib import Path

import numpy as np
from PIL import Image

from netanom.files.output import writing
from netanom.report.drawing.layout import Chart, Drawing, draw
from netanom.report.style import DPI, house_style


def write_chart(chart: Chart, stem: Path, width: float | None = None) -> tuple[list[bytes], str]:
    """Write `stem`.png and .pdf, `width` inches wide; a chart too tall for a page goes on in `stem`-2 and so on.

    Returns a PNG of each panel and legend at their usual size, and the words in them.
    """
    with house_style():
        (usual,) = draw(chart)
        picture = _picture(usual)
        for number, drawing in enumerate([usual] if width is None else draw(chart, width), 1):
            name = stem.name + f"-{number}" * (number > 1)
            with writing(stem.with_name(f"{name}.png")) as file:
                file.write(_png(picture if drawing is usual else _picture(drawing)))
            with writing(stem.with_name(f"{name}.pdf")) as file:
                drawing.figure.savefig(file, format="pdf", metadata={"CreationDate": None})
    boxes = ([round(DPI * edge) for edge in tile] for tile in usual.tiles)
    return [
        _png(picture.crop((left, top, right, min(bottom, picture.height)))) for left, top, right, bottom in boxes
    ], usual.text


def _picture(drawing: Drawing) -> Image.Image:
    canvas = drawing.figure.canvas
    canvas.draw()
    return Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB")  # type: ignore[attr-defined]


def _png(picture: Image.Image) -> bytes:
    """Run-length coding suits plots, and takes a third of the time."""
    file = io.BytesIO()
    picture.save(file, "png", dpi=(DPI, DPI), compress_type=zlib.Z_RLE)
    return file.getvalue()
