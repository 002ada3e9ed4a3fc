import warnings

import pytest
from matplotlib import font_manager
from matplotlib.text import Text

import netanom
from netanom.report.contents import figures
from netanom.report.drawing import fonts
from netanom.report.drawing.layout import PAGE_HEIGHT, Chart, Panel, draw
from netanom.report.style import DPI, house_style, plain


def lines(*names):
    def plot(ax):
        for index, name in enumerate(names):
            ax.plot([0, 1], [0, 1000 * index], label=plain(name))
        ax.set(xlabel="A label that is much too long to fit under one narrow panel", ylabel="Alarm rate")
        ax.legend()

    return plot


def drawn(chart, width=None):
    with house_style(), warnings.catch_warnings(action="error"):  # A missing glyph is a warning.
        drawings = draw(chart, width)
        for drawing in drawings:
            drawing.figure.canvas.draw()
    return drawings


def texts(figure):
    return [text for text in figure.findobj(Text) if text.get_text()]


@pytest.fixture
def few_fonts(monkeypatch):
    """Only the fonts that come with matplotlib."""
    monkeypatch.setattr(font_manager, "findSystemFonts", list)
    for cached in (fonts._family, fonts._installed):
        monkeypatch.setattr(fonts, cached.__name__, cached.__wrapped__)


@pytest.mark.parametrize("width", [None, 2.5])
def test_no_text_is_cut_when_a_figure_is_cut_into_panels(width):
    panels = [Panel("a title " * 9, lines("one", "a long name " * 8)), Panel("", lines(*"abcdefgh"))]
    (drawing,) = drawn(Chart("any", "", panels), width)
    figure = drawing.figure
    labels = [text for ax in figure.axes for text in (ax.title, ax.xaxis.label, ax.yaxis.label) if text.get_text()]
    for artist in [*labels, *figure.legends, *figure.axes]:
        (left, bottom), (right, top) = artist.get_window_extent().get_points() / DPI
        top, bottom = figure.get_figheight() - top, figure.get_figheight() - bottom
        assert any(a <= left and b <= top and right <= c and bottom <= d for a, b, c, d in drawing.tiles)


def test_a_column_has_its_width_and_lettering_and_fits_a_page():
    drawings = drawn(Chart("any", "", [Panel(str(at), lines("a")) for at in range(6)]), 3.3)
    assert [ax.get_title() for drawing in drawings for ax in drawing.figure.axes] == list("012345")
    for drawing in drawings:
        assert drawing.figure.get_figwidth() == 3.3 and drawing.figure.get_figheight() <= PAGE_HEIGHT
        assert min(text.get_size() for text in texts(drawing.figure)) >= 7


def test_a_legend_that_panels_share_stands_once(stored):
    result = netanom.load(stored("labels"))
    (roc,) = (chart for chart in figures(result) if chart.name == "roc")
    (drawing,) = drawn(Chart("roc", "", [*roc.panels] * 3))
    assert [text.get_text() for legend in drawing.figure.legends for text in legend.get_texts()] == ["knn"]


def test_names_are_drawn_as_typed_or_the_missing_font_is_named(few_fonts):
    names = [r"$\frac{a$", "_hid", "Москва", "القاهرة", "の", "東京", "\x1b[31m"]
    (drawing,) = drawn(Chart("any", "", [Panel("", lines(*names))]))
    shown = {text._preprocess_math(text.get_text().strip())[0]: text for text in texts(drawing.figure)}
    assert {*names[:5], "[U+6771][U+4EAC]", "[U+001B][31m"} <= set(shown)
    assert shown["の"].get_fontfamily() == ["DejaVu Sans", "STIXGeneral"]
    assert "Install Noto Sans CJK," in drawing.figure.texts[0].get_text().replace("\n", " ")
