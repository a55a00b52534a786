"""The page in Chromium, with real clicks, keys and taps."""

import re

import pytest

import tucano
from tests.support import build_model, networks, random_array, report_models
from tests.support.browser import DESK, PHONE
from tests.support.networks import named
from tucano import ops
from tucano.api.page import write_page
from tucano.backends.report.subject import File, Subject
from tucano.targets.litert import LiteRT

HOSTILE = """</script><script>a()</script><img src="'" onerror=b()>{{c}}"""
LONG = "averylongnamewithnoplacetobreak" * 6
THEMES = pytest.mark.parametrize("theme", ["light", "dark"])

# The elements that reach beyond the screen's sides, and the figures that their cells cut short.
CUT_OFF = """() => [...document.querySelectorAll("body *:not(svg *, bdi, option)")].filter((x) => {
    const box = x.getBoundingClientRect(), isCut = x.scrollWidth > x.clientWidth + 1;
    return box.left < 0 || box.right > 390.5 || (x.matches(".figure, .bar, .tiles *") && isCut);
}).map((x) => x.outerHTML.slice(0, 80))"""
# Follows each edge of the graph back from its reader, and lists those that miss their source.
LOST_EDGES = """() => view.graph.nodes.flatMap((node) => node.operands.filter(({ source }) => {
    if (!source || shownAs(source) === shownAs(node)) return false;
    let link = shownAs(node).box.arriving.get(shownAs(source));
    for (let before; link && (before = linkBefore(link)); link = before) {
        const [{ end }, { start }] = [before, link];
        if (Math.hypot(end.x - start.x, end.y - start.y) > 0.01) return true;
    }
    return link?.from !== shownAs(source).box || !view.layout.links.includes(link);
}).map(() => node.name))"""
OVERLAPS = """() => [view.graph, ...view.layout.items.filter((x) => x.isOpen)].flatMap((group) =>
    group.children.filter(({ box: a }) => group.children.some(({ box: b }) =>
        a !== b && a.left < b.right && b.left < a.right && a.top < b.bottom && b.top < a.bottom))
).map((item) => item.name)"""


def inspected(folder, source, name="model.tflite"):
    (folder / name).write_bytes(source)
    tucano.inspect(folder / name, html=folder / "page.html")
    return folder / "page.html"


@pytest.fixture(scope="module")
def blocks(tmp_path_factory):
    return inspected(tmp_path_factory.mktemp("blocks"), report_models.scoped_blocks(110))


@pytest.fixture(scope="module")
def widened(tmp_path_factory):
    """With long names, and a warning."""
    page = tmp_path_factory.mktemp("widened") / "page.html"
    conversion = tucano.convert(
        report_models.weak_spot(f"{LONG}/"),
        page.with_name(f"{LONG}.tflite"),
        quantize="int8",
        calibration=[random_array((1, 16), seed=i) for i in range(24)],
        keep_float=["CONV_2D"],
        optimize=False,
        report=page,
    )
    return page, conversion


def text(page, selector):
    return page.locator(selector).first.text_content()


def camera(page):
    numbers = re.findall(r"-?[\d.]+(?:e-?\d+)?", page.get_attribute("#scene", "transform"))
    return tuple(map(float, numbers))


def focused(page):
    return page.evaluate("document.activeElement.ariaLabel ?? document.activeElement.id")


def assert_selection_in_view(page):
    node, canvas = (page.locator(x).bounding_box() for x in (".selected", "#canvas"))
    for start, size in ("x", "width"), ("y", "height"):
        end = min(canvas[start] + canvas[size], page.viewport_size[size])
        assert max(canvas[start], 0) <= node[start] <= end - node[size]


def test_a_link_opens_its_own_node_where_names_repeat(tmp_path, visit):
    def function(b, x):
        x = b.round(networks.conv(b, x, 8, "layer"))
        return b.round(networks.conv(b, x, 24, "layer", seed=3))

    # A .tflite would make the names differ.
    model, path = build_model(function, random_array((1, 8, 8, 3))), tmp_path / "page.html"
    assert [op.label for op in model.ops()] == ["layer"] * 4
    write_page(model, Subject(File("model.tflite", "tflite", 9000), LiteRT()), path)
    page, seen = visit(path), []
    for link in page.locator("#heaviest a").all():
        link.click()
        assert (
            text(page, "#details h2")
            == text(page, ".selected .kind")
            == link.inner_text().split()[0]
        )
        seen.append(text(page, "#details"))
    assert len(set(seen)) == 4
    assert "float32[24,3,3,8]" in seen[0] and "float32[8,3,3,3]" in seen[1]


def test_names_stay_text(tmp_path, visit):
    def function(b, x):
        return named(b, "last", ops.Tanh(named(b, HOSTILE, ops.Pow(x, x))))

    page = visit(inspected(tmp_path, networks.tflite_of(function, random_array((2,))), "m'.tflite"))
    page.fill("#search", "onerror")
    assert (page.title(), page.locator("img").count()) == ("m'.tflite - tucano", 0)
    assert text(page, "#details .full-name") == HOSTILE


@pytest.mark.thorough
def test_totals_and_names_are_those_of_the_file(tmp_path, visit):
    source = report_models.shared_weights()
    page = visit(inspected(tmp_path, source))
    tiles = [text(page, f"#{x} b") for x in ("file-bytes", "constant-bytes", "operator-count")]
    assert tiles == [f"{len(source) / 1000:.1f} kB", "16.6 kB", "2"]
    assert page.locator("#conversion").count() == 0
    page.fill("#search", "output_0")
    page.keyboard.press("Enter")
    assert (text(page, "#matches"), page.input_value("#graph")) == ("2 of 2", "prefill")
    assert text(page, ".selected .name") == "output_0"


@pytest.mark.thorough
def test_layers_are_ranked_by_their_effect_and_warnings_come_first(widened, visit):
    path, conversion = widened
    page, report = visit(path), conversion.quantization
    assert page.locator("#summary > *").nth(1).get_attribute("id") == "warnings"
    assert text(page, "h1") == f"{LONG}.tflite" and page.locator("#conversion").count() == 1
    assert conversion.warnings[0] in text(page, "#warnings")
    worst = max(report.layers, key=lambda layer: layer.effect)
    heights = page.eval_on_selector_all("#effects a i", "all => all.map((x) => x.offsetHeight)")
    assert heights.index(max(heights)) == report.layers.index(worst)
    row = text(page, "#layers tbody tr")
    assert all(x in row for x in (worst.node, f"{worst.effect:.1%}", worst.precision))
    assert len(re.findall(r"\de-\d", row)) == len(set(worst.weight_scales or ()))
    page.locator("#widening a").first.click()
    assert "from int8 to float" in text(page, "#details")
    for colouring, tag in ("precision", "float"), ("place on XNNPACK", "part"), ("time", "%"):
        page.select_option("#colouring", colouring)
        assert tag in text(page, ".selected .tag")
    page.select_option("#colouring", "bytes")
    assert page.locator(".node .heat4").count() == 1 and " B+" in text(page, "#legend")


@pytest.mark.thorough
def test_the_keyboard_reaches_dots_links_and_nodes(widened, visit):
    path, conversion = widened
    page = visit(path)
    press = page.keyboard.press
    for _ in range(30):
        if not page.locator("#effects a:focus").count():
            press("Tab")
    press("ArrowRight")
    dot, layer = focused(page), conversion.quantization.layers[1]
    assert layer.node in dot and layer.node in text(page, "#effects .readout")
    press("Enter")
    assert focused(page) == f"{layer.op} {layer.node}" and page.is_visible("#details")
    x, y, scale = camera(page)
    press("ArrowDown"), press("ArrowLeft")
    assert camera(page) == pytest.approx((x + 80, y - 80, scale))
    press("Escape")
    assert page.is_hidden("#details") and focused(page) == dot
    press("Tab"), press("Enter")  # the first link of the table
    before = focused(page)
    press("Shift+Tab")
    node = focused(page)
    press("Enter")
    assert (
        node != before and node.startswith(text(page, "#details h2")) and focused(page) == "Details"
    )
    press("Escape")
    assert focused(page) == node
    press("Escape")
    assert focused(page) == "Zoom out"


@pytest.mark.thorough
def test_groups_open_and_only_what_is_in_view_is_drawn(blocks, visit):
    page = visit(blocks)
    assert text(page, ".group .title") == "▸ block0 … block10"
    page.locator(".group").first.click()
    page.keyboard.press("Tab"), page.keyboard.press("Enter")
    assert focused(page) == "group block0" and page.locator(".group.open").count() == 2
    assert not page.evaluate(LOST_EDGES)
    page.click("#open-all")
    assert page.evaluate("view.layout.items.filter((item) => item.op).length") == 1103
    assert not page.evaluate(LOST_EDGES) and not page.evaluate(OVERLAPS)
    x, y, scale = camera(page)
    page.mouse.move(600, 700), page.mouse.down(), page.mouse.move(620, 200), page.mouse.up()
    assert camera(page) == pytest.approx((x + 20, y - 500, scale))
    assert 5 < page.locator(".node").count() < 20
    page.click("#fit")
    assert camera(page)[2] > 0.45 and page.locator(".node, .group").count() == 13


@pytest.mark.thorough
def test_no_edge_is_lost_in_a_tangle(tmp_path, visit):
    def function(b, x):
        values = [x]
        for i, share in enumerate(random_array((400,), low=0, high=1)):
            other = values[int(share * len(values))]
            values.append(named(b, f"s{i // 40}/t{i % 3}/n{i}", ops.Add(values[-1], other)))
        return b.concat(values)

    page = visit(inspected(tmp_path, networks.tflite_of(function, random_array((2,)))))
    for step in "0", "setAllOpen(true)", "fit(); reveal(nodes[200])":
        page.evaluate(step)
        assert not page.evaluate(LOST_EDGES) and not page.evaluate(OVERLAPS)


@pytest.mark.thorough
def test_search_goes_both_ways_by_name_or_kind_and_keeps_the_zoom(blocks, visit):
    page = visit(blocks)
    page.click("#zoom-out")
    scale = camera(page)[2]
    page.keyboard.press("/"), page.keyboard.type("sum"), page.keyboard.press("Shift+Enter")
    assert text(page, "#matches") == "109 of 109"  # the last block's has the output's name
    assert text(page, "#details .full-name") == "encoder/block108/sum"
    assert_selection_in_view(page)
    page.click("#next")
    assert (text(page, "#matches"), camera(page)[2]) == ("1 of 109", scale)
    for words, by, found in [
        ("sum", "kind", "no match"),
        ("add", "kind", "1 of 330"),
        ("add", "name", "no match"),
    ]:
        page.select_option("#search-by", by), page.fill("#search", words)
        assert text(page, "#matches") == found
    page.go_back()
    assert page.url == blocks.as_uri() and page.is_hidden("#details")


@pytest.mark.thorough
def test_a_loop_links_both_ways_and_back_returns(tmp_path, visit):
    path = inspected(tmp_path, report_models.loop())
    page = visit(path)
    page.locator(".node", has_text="WHILE").click()
    address = page.url.removeprefix(path.as_uri())
    page.locator("#details a", has_text="body of").click()
    names = page.locator(".node .name").all_text_contents()
    assert {"embedding", "next embedding", "cell/dense"} <= set(names)
    page.click("#callers a")
    assert text(page, "#details h2") == "WHILE" and page.url.endswith(address)
    page.go_back()
    assert "body of" in page.input_value("#graph") and page.is_hidden("#details")
    page = visit(path, PHONE, address)
    assert text(page, "#details h2") == "WHILE"
    assert_selection_in_view(page)


@pytest.mark.thorough
@THEMES
def test_a_phone_shows_everything_and_a_tap_brings_the_node(widened, visit, theme):
    page = visit(widened[0], PHONE, color_scheme=theme)
    page.evaluate("document.querySelectorAll('details').forEach((x) => (x.open = true))")
    assert page.evaluate(CUT_OFF) == []
    link = page.locator("#heaviest a").first
    link.scroll_into_view_if_needed()
    place = page.evaluate("scrollY")
    link.tap()
    assert_selection_in_view(page)
    assert page.evaluate(CUT_OFF) == []
    page.tap("#details header button")
    assert page.is_hidden("#details") and page.evaluate("scrollY") > place
    page.locator(".node", has_text="FULLY_CONNECTED").last.tap()
    assert_selection_in_view(page)
    scale, touch = camera(page)[2], page.context.new_cdp_session(page)
    for kind, xs in ("touchStart", (150, 200)), ("touchMove", (150, 250)), ("touchEnd", ()):
        points = [{"x": x, "y": 200, "id": i} for i, x in enumerate(xs)]
        touch.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})
    page.wait_for_function("(scale) => Math.abs(camera.scale - 2 * scale) < 0.01", arg=scale)
    page.evaluate("history.go(-3)")
    page.wait_for_function("(place) => !location.hash && scrollY === place", arg=place)


@pytest.mark.thorough
@THEMES
def test_text_has_contrast_on_every_colour(widened, visit, theme):
    page = visit(widened[0], DESK, color_scheme=theme)

    def luminance(name):
        code = page.evaluate(f"getComputedStyle(document.body).getPropertyValue('--{name}')")[1:]
        parts = bytes.fromhex(code if len(code) == 6 else "".join(2 * x for x in code))
        linear = [((x / 255 + 0.055) / 1.055) ** 2.4 for x in parts]
        return 0.2126 * linear[0] + 0.7152 * linear[1] + 0.0722 * linear[2] + 0.05

    tones = "blue green yellow pink purple orange alarm grey heat3 heat4 fill header"
    pairs = [("ink", tone) for tone in tones.split()] + [("warning-ink", "warning")]
    pairs += [(ink, x) for ink in ("faint", "link") for x in ("paper", "shade", "warning")]
    for pair in pairs:
        darker, lighter = sorted(map(luminance, pair))
        assert lighter / darker >= 4.5, pair
    assert (luminance("paper") < luminance("ink")) == (theme == "dark")


@pytest.mark.thorough
def test_memory_is_plotted_over_the_operators(tmp_path, visit):
    path = tmp_path / "page.html"
    conversion = tucano.convert(report_models.image_layers(), target_runtime="micro", report=path)
    page = visit(path, PHONE)
    assert page.locator("#live-bytes a").count() == sum(conversion.result.operators.values())
    assert f"The arena has {conversion.arena:,}" in text(page, "#memory")
    assert page.evaluate(CUT_OFF) == []
    page.locator("#live-bytes .worst").first.tap()
    assert text(page, "#details .full-name") == "narrow"


@pytest.mark.thorough
def test_a_model_without_operators_has_a_page(tmp_path, visit):
    page = visit(inspected(tmp_path, networks.tflite_of(lambda b, x: x, random_array((2,)))))
    assert page.locator(".node").count() >= 2 and page.locator(".edge").count() >= 1


@pytest.mark.thorough
def test_wide_letters_leave_room_for_a_figure(tmp_path, visit):
    def function(b, x):
        for name in "W" * 60, "模型" * 30, "😀" * 41, "i" * 90:
            x = networks.dense(b, x, 16, name)
        return b.tanh(x)

    page = visit(inspected(tmp_path, networks.tflite_of(function, report_models.ROW)))
    page.select_option("#colouring", "precision")
    gaps = page.eval_on_selector_all(
        ".node .tag",
        "all => all.map((x) => x.getBBox().x - 10 - x.previousSibling.getBBox().width)",
    )
    assert len(gaps) == 5 and min(gaps) > 0


@pytest.mark.thorough
def test_fit_wraps_a_wide_graph(tmp_path, visit):
    def function(b, x):
        return [networks.dense(b, x, 4, f"head{i}", seed=i) for i in range(9)]

    page = visit(inspected(tmp_path, networks.tflite_of(function, report_models.ROW)), PHONE)
    page.click("#fit")
    assert page.evaluate("view.layout.items.every((item) => isInView(item.shape))")
    assert camera(page)[2] > 0.25
    assert not page.evaluate(LOST_EDGES) and not page.evaluate(OVERLAPS)
