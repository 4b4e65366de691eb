"""Pictures are read back from the SVG that Graphviz makes of them, as a viewer would see them."""

import re
import shutil
import subprocess
import sys
from collections import Counter
from itertools import pairwise
from xml.etree import ElementTree

import numpy as np
import pytest
from op_table import ROWS
from random_graphs import interpreted, random_graph

import minigraph as mg
from minigraph.support import extras

SVG = "{http://www.w3.org/2000/svg}"


class Seen:
    def __init__(self, picture):
        if not shutil.which("dot"):
            pytest.importorskip("pygraphviz")
        root = ElementTree.fromstring(picture._repr_mimebundle_()["image/svg+xml"])
        self.width = int(root.get("width").removesuffix("pt"))
        self.cards, self.boxes, self.arrows = (
            [
                " ".join(text.text.strip() for text in group.iter(SVG + "text"))
                for group in root.iter(SVG + "g")
                if group.get("class") == kind
            ]
            for kind in ("node", "cluster", "edge")
        )
        self.places = {
            (group.find(SVG + "title").text, text.get("x"), text.get("y")): text.text
            for group in root.iter(SVG + "g")
            if group.get("class") == "node"
            for text in group.iter(SVG + "text")
        }

    def card(self, start):
        (found,) = [card for card in self.cards if (card + " ").startswith(start + " ")]
        return found


@pytest.fixture
def line():
    x, y = (mg.placeholder(mg.float32, [None], name=name) for name in "xy")
    w, b = mg.Variable(0.5, name="w"), mg.Variable(0.0, name="b")
    return mg.reduce_mean(mg.square(y - (w * x + b)), name="loss"), {x: [1, 2], y: [3, 5]}


def network():
    x, labels = mg.placeholder(mg.float32, [None, 4], "x"), mg.placeholder(mg.int32, [None], "y")
    logits = mg.layers.dense(mg.layers.dense(x, 8, mg.nn.relu, name="hidden"), 3, name="output")
    losses = mg.nn.sparse_softmax_cross_entropy_with_logits(labels=labels, logits=logits, name="ce")
    return mg.train.AdamOptimizer().minimize(mg.reduce_mean(losses, name="loss"))


CHAIN_RULE = [
    "loss = mean(Square) ∂loss/∂loss = 1",
    "Square = sub² ∂loss/∂Square = ∂loss/∂loss / size(Square)",
    "sub = y − add ∂loss/∂sub = ∂loss/∂Square × 2 × sub",
    "add = mul + b ∂loss/∂add = −∂loss/∂sub",
    "mul = w × x ∂loss/∂mul = ∂loss/∂add",
    "b float32 ∂loss/∂b = sum(∂loss/∂add)",
    "w float32 ∂loss/∂w = sum(∂loss/∂mul × x)",
    "x float32",
    "y float32",
]


def test_the_forward_pass_alone(line):
    seen = Seen(mg.draw(line[0]))
    assert sorted(seen.cards) == sorted(card.partition(" ∂")[0] for card in CHAIN_RULE)
    assert sorted(arrow.strip() for arrow in seen.arrows) == ["(?,)"] * 6 + ["scalar"] * 2


def test_the_backward_pass_reads_as_the_chain_rule(line):
    seen = Seen(mg.draw(line[0], gradients=True))
    assert sorted(seen.cards) == sorted(CHAIN_RULE)
    assert len(seen.arrows) == 8 + 6


def test_an_optimizers_backward_pass_is_recognised(line):
    train = mg.train.GradientDescentOptimizer(0.25).minimize(line[0])
    expected = sorted([*CHAIN_RULE, "GradientDescent updates 2 variables"])
    assert sorted(Seen(mg.draw(train)).cards) == expected
    assert sorted(Seen(mg.draw([train, line[0]], gradients=True)).cards) == expected
    assert "mul = 0.25 × ∂loss/∂w" in Seen(mg.draw(train, collapse=False)).cards


def test_a_fetched_gradient_shows_its_own_path(line):
    seen = Seen(mg.draw(mg.gradients(line[0], mg.trainable_variables()[0])))
    assert seen.card("w") == CHAIN_RULE[6]


@pytest.fixture
def fork():
    x = mg.placeholder(mg.float32, [], "x")
    return x, mg.add(mg.sin(x, "s"), mg.multiply(x, -3, "t"), "y")


def test_a_card_shows_each_users_share_and_constants_sit_inline(fork):
    x, y = fork
    seen = Seen(mg.draw(y, {x: 0}, gradients=True))
    assert seen.card("x") == (
        "x float32 0 via s = ∂y/∂s × cos(x) 1 via t = ∂y/∂t × −3 −3 "
        "∂y/∂x = the sum of 2 contributions −2"
    )
    assert len(seen.cards) == 4


def test_many_contributions_are_cut_short_and_still_add_up():
    x = mg.placeholder(mg.float32, [], "x")
    card = Seen(mg.draw(sum(x * k for k in range(1, 10)), {x: 1}, gradients=True)).card("x")
    assert "via 4 more 30 " in card
    assert card.endswith("the sum of 9 contributions 45")


def test_steps_fill_in_one_blank_each_and_nothing_moves(fork):
    x, y = fork
    whole = mg.draw(y, {x: 0}, gradients=True)
    steps = [Seen(step) for step in whole.steps()]
    formulas = [Counter(re.findall("= (?:1|∂y/∂.|the sum)", " ".join(s.cards))) for s in steps]
    added = [list((after - before).elements()) for before, after in pairwise(formulas)]
    assert not formulas[0]
    assert added == [[f"= {x}"] for x in ("1", "∂y/∂y", "∂y/∂y", "∂y/∂t", "∂y/∂s", "the sum")]
    assert [len(step.arrows) for step in steps] == [4, 4, 5, 6, 7, 8, 8]
    assert steps[-1].cards == Seen(whole).cards
    assert all(step.places.items() <= steps[-1].places.items() for step in steps)
    with pytest.raises(ValueError, match="gradients=True"):
        mg.draw(y).steps()


def test_an_update_comes_in_the_last_step(line):
    steps = mg.draw(mg.train.GradientDescentOptimizer(0.25).minimize(line[0])).steps()
    assert len(steps) == 1 + 7 + 1
    assert [len(Seen(step).cards) for step in steps[-2:]] == [9, 10]


def test_higher_derivatives_read_as_in_a_textbook():
    x, z = (mg.placeholder(mg.float32, [], name) for name in "xz")
    (slope,) = mg.gradients(mg.exp(mg.multiply(x, z, "u"), "y"), x)
    feed = {x: 0, z: 2}
    seen = Seen(mg.draw(slope, feed, gradients=True))
    assert seen.card("∂y/∂x").startswith("∂y/∂x = ∂y/∂u × z 2")
    assert seen.card("x") == "x float32 0 ∂²y/∂x² = ∂²y/∂u∂x × z 4"
    assert seen.card("z").endswith("∂²y/∂z∂x = the sum of 2 contributions 1")
    (third,) = mg.gradients(mg.gradients(slope, x), x)
    assert re.search("∂³y/∂x³ .* 8$", Seen(mg.draw(third, feed)).card("x"))


def test_a_weighted_or_stopped_pass_is_drawn_as_it_was_built():
    x = mg.placeholder(mg.float32, [], "x")
    u = mg.square(x, "u")
    y = mg.multiply(u, x, "y")
    seen = Seen(mg.draw(mg.gradients(y, x, 10.0, stop_gradients=u), {x: 3}))
    assert seen.card("y").endswith("∂y/∂y = 10")
    assert seen.card("x").endswith("= ∂y/∂y × u 90")
    assert "∂(u + y)/∂x" in Seen(mg.draw(mg.gradients([u, y], x))).card("x")


def test_a_small_matrix_shows_its_numbers():
    w = mg.Variable([[1.0, -2.5], [3, 4]], name="w")
    seen = Seen(mg.draw(mg.reduce_sum(mg.square(w)), {}, gradients=True))
    assert re.fullmatch("w float32 1 −2.5 3 4 ∂Sum/∂w = .* 2 −5 6 8", seen.card("w"))
    for rows, shown in [(4, " ".join(map(str, range(16)))), (5, "= 0 to 19 mean 9.5")]:
        table = mg.constant(np.arange(rows * 4).reshape(rows, 4), name=f"table{rows}")
        assert Seen(mg.draw(table)).cards == [f"table{rows} {shown}"]


def test_a_custom_rule_is_written_out():
    clipped = mg.custom_gradient(lambda x: (x * 1, lambda g: mg.minimum(g, 7)))
    y = clipped(mg.Variable(1.0))
    assert any("minimum(∂" in card for card in Seen(mg.draw(y, gradients=True)).cards)


def test_values_are_shown_and_nothing_changes(line):
    loss, feed = line
    mg.set_random_seed(0)
    train, noise = mg.train.GradientDescentOptimizer(0.1).minimize(loss), mg.random_normal([])
    session, untouched = mg.Session(), mg.Session()
    session.run(mg.global_variables_initializer())
    count = len(loss.graph.nodes)

    seen = Seen(mg.draw([train, loss, noise], feed, session=session, gradients=True))
    # The errors are 2.5 and 4, so the gradient is -2 * mean([2.5 * 1, 4 * 2]).
    assert seen.card("w") == "w float32 0.5 ∂loss/∂w = sum(∂loss/∂mul × x) −10.5"
    assert "[2.5, 4]" in seen.card("sub")
    assert len(loss.graph.nodes) == count
    assert session.run(["w:0", noise]) == [0.5, untouched.run(noise)]


def test_updates_and_initializers():
    counter = mg.Variable(1, name="counter")
    step = counter.assign_add(mg.constant(2, name="two"), name="step")
    seen = Seen(mg.draw([step, counter], feed_dict={}))
    assert sorted(seen.cards) == ["counter int32 1", "step counter += two 3", "two = 2"]
    assert "counter/Assign counter ← 1" in Seen(mg.draw(mg.global_variables_initializer())).cards


def test_a_name_from_outside_a_scope_is_told_from_its_namesake_inside():
    outer = mg.exp(mg.placeholder(mg.float32), "e")
    with mg.name_scope("layer"):
        y = mg.add(outer, mg.exp(outer, "e"), "y")
    assert Seen(mg.draw(y)).card("y") == "y = ../e + e"


def test_a_large_array_is_summarised():
    x = mg.placeholder(mg.float32, name="x")
    assert Seen(mg.draw(x, {x: np.arange(101)})).cards == ["x float32 0 to 100 mean 50"]


@pytest.mark.parametrize(
    ("value", "marked"), [(-1, "root = sqrt(mul) nan first NaN"), (0, "/ root inf first NaN")]
)
def test_the_first_non_finite_number_is_marked(value, marked):
    x = mg.placeholder(mg.float32, [], "x")
    unused_nan = mg.where(x > 5, mg.log(x - 5), 0)
    y = mg.exp(mg.sqrt(x * 2, name="root")) + unused_nan
    (card,) = [c for c in Seen(mg.draw(y, {x: value}, gradients=True)).cards if "first NaN" in c]
    assert marked in card


def test_a_stable_form_is_drawn_as_written_with_its_true_values():
    x = mg.placeholder(mg.float32, [], "x")
    y = mg.log(1 + mg.exp(x), name="y")
    seen = Seen(mg.draw(y, {x: 1000}, gradients=True))
    assert {card.split()[0] for card in seen.cards} == {"x", "Exp", "add", "y"}
    assert seen.card("y").startswith("y = log(add) computed as softplus(x) 1000")
    assert seen.card("x").endswith("in a stable form 1")
    assert not any("first NaN" in card for card in seen.cards)
    seen = Seen(mg.draw(mg.sqrt(-y, "root"), {x: 1000}))
    assert [card for card in seen.cards if "first NaN" in card] == [seen.card("root")]


def test_scopes_are_boxes_and_can_be_collapsed():
    train = network()
    seen = Seen(mg.draw(train))
    assert seen.boxes == ["hidden", "output"]
    assert seen.card("Adam") == "Adam updates 4 variables"
    assert seen.card("Relu").endswith("∂loss/∂Relu = ∂loss/∂(output/MatMul) @ output/kernel.T")
    seen = Seen(mg.draw(train, collapse="hidden"))
    assert seen.boxes == ["output"]
    assert seen.card("hidden").startswith("hidden 3 ops, 2 variables ∂loss/∂hidden")
    titles = {card.split()[0] for card in Seen(mg.draw(train, collapse=True)).cards}
    assert titles == {"x", "y", "hidden", "output", "ce", "loss", "Adam"}
    with pytest.raises(ValueError, match="no scope 'hiden'"):
        mg.draw(train, collapse=["hiden"])


NAMES = [
    "x:0",
    "a\\",
    "<a<b>",
    "a&lt;b",
    "{a",
    'a"b',
    "\\N",
    "</b>",
    "a]",
    "é→",
    "node",
    "a/b",
    "&",
]


@pytest.mark.parametrize("name", NAMES)
def test_any_name_is_one_card_shown_literally(name):
    x = mg.placeholder(mg.float32, [], name)
    assert sorted(Seen(mg.draw(mg.exp(x))).cards) == sorted(
        [f"{name} float32", f"Exp = exp({name})"]
    )


@pytest.mark.parametrize("name", [name for name in NAMES if "/" not in name])
def test_any_scope_name_is_shown_literally(name):
    with mg.name_scope(name):
        y = mg.exp(mg.placeholder(mg.float32))
    assert Seen(mg.draw(y)).boxes == [name]


@pytest.mark.parametrize("name", ["a" * 20_000, "a/" * 10_000 + "z", "a\0b\n\ud800"], ids=len)
def test_unwieldy_names_are_shortened_or_spelt_out(name):
    seen = Seen(mg.draw(mg.Variable(1.0, name=name) * 2, gradients=True))
    assert len(seen.cards) == 2
    assert max(map(len, seen.cards)) < 150


def test_every_op_of_the_table_can_be_drawn_with_values():
    for row in ROWS:
        feed = {mg.placeholder(x.dtype, x.shape, "given"): x for x in row.inputs}
        source = mg.draw(row.build(mg, *feed), feed, gradients=True, collapse=False).source
        assert "<b>" in source
        assert "mg.Tensor" not in source


def test_the_plan_shows_its_fused_loop(line, kernels):
    loss, feed = line
    train = mg.train.GradientDescentOptimizer(0.1).minimize(loss)
    session = mg.Session(kernels=kernels)
    session.run(mg.global_variables_initializer())
    seen = Seen(mg.draw([train, loss], feed, session=session, plan=True))
    assert set(seen.boxes) == (
        {"compiled kernel", "one fused loop"} if kernels == "always" else set()
    )
    assert seen.card("sub") == "sub = y − add"
    source = session.explain([train, loss], feed)
    for name in ("dloss_dw", "dloss_db"):
        assert seen.card(name)
        assert re.search(rf"\b{name}\b", source)
    assert sum(card.startswith("store") for card in seen.cards) == 2
    assert not any("False" in card for card in seen.cards)  # An operation has no result.
    assert session.run("w:0") == 0.5


@pytest.fixture
def recurrence():
    xs, w = mg.placeholder(mg.float32, [None], "xs"), mg.Variable(2.0, name="w")
    last = mg.foldl(lambda h, x: mg.cond(x > 0, lambda: h * w, lambda: mg.log(h - 9)), xs, 1.0)
    return xs, mg.identity(last, "y")


def test_a_body_is_a_box_with_the_values_of_its_last_iteration(recurrence):
    xs, y = recurrence
    seen = Seen(mg.draw(y, {xs: [1, 1, 1]}, gradients=True))
    assert sorted(seen.boxes) == [
        *("cond", "each iteration (values of iteration 3 of 3)", "foldl"),
        *("if Greater (taken)", "if not Greater"),
    ]
    assert seen.card("state") == "state = 1 at first, then cond/result 4"
    assert seen.card("element") == "element = each row of xs 1"
    assert seen.card("Log") == "Log = log(sub)"
    assert "result = mul if Greater, else Log 8" in seen.cards
    assert seen.card("w") == "w float32 2 ∂y/∂w back through foldl 12"  # y is w³.
    assert len(Seen(mg.draw(y, collapse=True)).cards) == 4


def test_a_body_shows_the_iteration_in_which_a_nan_began(recurrence):
    xs, y = recurrence
    seen = Seen(mg.draw(y, {xs: [1, -1, 1]}))
    assert "each iteration (values of iteration 2 of 3)" in seen.boxes
    assert [card for card in seen.cards if "first NaN" in card] == [seen.card("Log")]


def test_a_while_loop_shows_its_test_and_its_updates():
    rounds = mg.Variable(0, name="rounds")

    def body(x):
        with mg.control_dependencies([rounds.assign_add(1, name="count")]):
            return x * 2

    seen = Seen(mg.draw(mg.while_loop(lambda x: x < 100, body, [1.0]), {}))
    assert re.fullmatch(
        r"each iteration, while Less\S* \(values of iteration 7 of 7\)", seen.boxes[-1]
    )
    assert seen.card("count") == "count rounds += 1 7"


def test_the_plan_shows_a_loop_as_one_step(recurrence, kernels):
    xs, y = recurrence
    session = mg.Session(kernels=kernels)
    session.run(mg.global_variables_initializer())
    seen = Seen(
        mg.draw(mg.gradients(y, mg.trainable_variables()), {xs: [1, 1]}, session=session, plan=True)
    )
    forward, backward = [card for card in seen.cards if "= while(" in card]
    assert "dy_dw" in backward.partition("=")[0] and "dy_dw" not in forward


@pytest.mark.parametrize("seed", range(25))
def test_a_random_graph_shows_the_gradients_that_a_run_gives(seed):
    y, feed = random_graph(seed, np.float64)
    x = mg.placeholder(mg.float64, [], "scale")
    y = mg.reduce_sum(mg.sin(y * x), name="y")
    feed[x] = 0.5
    first = mg.gradients(y, list(feed), unconnected_gradients="zero")
    second = mg.gradients(first[-1], list(feed), unconnected_gradients="zero")
    for gradients in (first, second):
        source = mg.draw(gradients, feed).steps()[-1].source
        (value,) = interpreted([gradients[-1]], feed)
        assert f">{value + 0:.4g}<".replace(">-", ">−") in source


def test_a_large_graph_is_collapsed_or_refused():
    x = y = mg.placeholder(mg.float32)
    for _ in range(20):
        with mg.name_scope("block"):
            for _ in range(30):
                y = mg.sin(y)
    assert len(Seen(mg.draw(y)).cards) == 21
    with pytest.raises(ValueError, match="601 cards"):
        mg.draw(y, collapse=False)
    y = x
    for _ in range(300):
        y = y * x
    with pytest.raises(ValueError, match="crossed by its arrows"):
        mg.draw(y)


@pytest.mark.parametrize(
    ("suffix", "start"),
    [("dot", b"digraph"), ("svg", b"<?xml"), ("PNG", b"\x89PNG"), ("pdf", b"%PDF")],
)
def test_saving(line, tmp_path, suffix, start):
    if suffix != "dot" and not shutil.which("dot"):
        pytest.importorskip("pygraphviz")
    mg.draw(line[0]).save(tmp_path / f"graph.{suffix}")
    assert (tmp_path / f"graph.{suffix}").read_bytes().startswith(start)


def test_without_a_layout_engine_there_is_still_the_source(line, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(extras, "installed", lambda package: False)
    picture, path = mg.draw(line[0]), tmp_path / "graph.svg"
    path.write_text("old")
    with pytest.raises(mg.errors.MissingExtraError, match=r"\[plot\]"):
        picture.save(path)
    with pytest.raises(ValueError, match="must end in"):
        picture.save(tmp_path / "graph")
    assert path.read_text() == "old"
    assert picture.source in picture._repr_mimebundle_()["text/plain"]


def test_importing_minigraph_loads_none_of_this():
    code = "import sys, minigraph; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    lazy = {"graphviz", "minigraph.drawing", "minigraph.gradcheck", "minigraph.summary"}
    assert lazy.isdisjoint(loaded)


def test_a_long_name_for_the_result_becomes_l():
    w = mg.Variable(3.0)
    squared_error = mg.square(w)
    assert sorted(Seen(mg.draw(squared_error, gradients=True)).cards) == [
        "L = w² short for squared_error ∂L/∂L = 1",
        "w float32 ∂L/∂w = ∂L/∂L × 2 × w",
    ]
    assert Seen(mg.draw(squared_error)).card("squared_error")
    total_error = squared_error * mg.constant(2.0, name="L")
    assert "∂total_error/∂w" in Seen(mg.draw(total_error, gradients=True)).card("w")


def test_three_layers_with_adam_fit_a_page():
    h = mg.placeholder(mg.float32, [None, 4])
    for _ in range(3):
        h = mg.layers.dense(h, 8, mg.nn.relu)
    train = mg.train.AdamOptimizer().minimize(mg.reduce_mean(h))
    # In a column of 800 pixels, letters of 12 points are still 9 pixels high.
    assert Seen(mg.draw(train)).width < 1066 < Seen(mg.draw(train, direction="LR")).width
    assert "rankdir=TB" in mg.draw(train, depth=0, direction="TB").source


def test_depth_opens_so_many_levels_of_scopes():
    x = mg.placeholder(mg.float32)
    with mg.name_scope("outer"):
        with mg.name_scope("inner"):
            x = mg.sin(mg.cos(x))
        x = mg.exp(x)
    seen = [Seen(mg.draw(x, depth=depth)) for depth in range(4)]
    assert [len(each.cards) for each in seen] == [2, 3, 4, 4]
    assert [each.boxes for each in seen[:3]] == [[], ["outer"], ["outer", "inner"]]


def test_the_backward_pass_as_the_nodes_that_it_is():
    x = mg.placeholder(mg.float32, [])
    y = mg.sin(mg.square(x))
    before = len(y.graph.nodes)
    asked = Seen(mg.draw(y, {x: 0}, gradients=True, gradient_nodes=True))
    (slope,) = mg.gradients(y, x)
    built = [node for node in y.graph.nodes[before:] if node.inputs]
    assert sorted(Seen(mg.draw(slope, {x: 0}, gradient_nodes=True)).cards) == sorted(asked.cards)
    assert asked.boxes == ["gradients"]
    assert len(asked.cards) == 3 + 1 + len(built)  # The forward pass, the seed and the rules' ops.
    assert asked.card("Cos") == "Cos = cos(Square) 1"
    assert asked.card("∂y/∂Square") == "∂y/∂Square = ∂y/∂y × Cos 1"


def test_an_unrolled_loop_shows_backpropagation_through_time():
    xs, w = mg.placeholder(mg.float32, [None]), mg.Variable(2.0)
    y = mg.foldl(lambda h, x: w * h + x, xs, 1.0)  # w³ + 5 w² + 6 w + 7
    seen = Seen(mg.draw(y, {xs: [5, 6, 7]}, gradients=True, unroll=True))
    assert seen.boxes == ["t=1", "t=2", "t=3"]
    assert seen.card("state_1") == "state_1 = mul + element 7 ∂y/∂state_1 = ∂y/∂(t=2/mul) × w 4"
    assert seen.card("y").startswith("y = identity(state_3) 47")
    assert seen.card("w").endswith("the sum of 3 contributions 38")


@pytest.mark.parametrize(
    "loop",
    [
        lambda w, xs: mg.scan(lambda h, x: mg.tanh(w * h + x), xs, reverse=True) * xs,
        lambda w, xs: mg.map_fn(lambda x: w * x * x, xs),
        lambda w, xs: mg.while_loop(lambda i, h: i < 3, lambda i, h: (i + 1, h * xs[i]), [0, w])[1],
        lambda w, xs: mg.foldl(lambda s, x: (s[1], s[0] * w + x), xs, (w, 1.0))[0],
    ],
)
def test_an_unrolled_loop_has_the_gradient_that_a_run_gives(loop):
    xs, w = mg.placeholder(mg.float32, [None]), mg.placeholder(mg.float32, [])
    y, feed = mg.reduce_sum(loop(w, xs)), {xs: [0.5, 0.25, 2], w: 0.75}
    (slope,) = interpreted(mg.gradients(y, w), feed)
    assert Seen(mg.draw(y, feed, gradients=[w], unroll=True)).card("w").endswith(f" {slope:.4g}")


def test_an_unrolled_loop_is_as_long_as_the_values_in_its_picture_say():
    limit = mg.Variable(mg.floor(mg.random_uniform([], 1, 12)), name="limit")
    count = mg.while_loop(lambda i: i < limit, lambda i: i + 1, [0.0])
    left = mg.subtract(limit, count, "left")
    for _ in range(4):  # With no Session, each picture starts from another draw.
        assert Seen(mg.draw(left, {}, unroll=True)).card("left").endswith(" 0")


def test_options_that_make_no_sense_are_refused(recurrence):
    xs, y = recurrence
    total = mg.foldl(mg.add, xs, 0.0)
    for fetch, options, message in [
        (y, {"direction": "up"}, "direction is"),
        (y, {"depth": -1}, "whole number"),
        (y, {"plan": True, "depth": 0}, "drawn as it is"),
        (y, {"unroll": True, "feed_dict": {xs: [1]}}, "no loop, branch"),
        (total, {"unroll": True, "feed_dict": {xs: range(13)}}, "has 13 iterations"),
        (total, {"unroll": True}, "needs a value for 'xs:0'"),
        (mg.gradients(total, xs), {"unroll": True}, "draw its result"),
    ]:
        with pytest.raises(mg.errors.InvalidArgumentError, match=message):
            mg.draw(fetch, **options)


def test_a_convolution_is_one_card_that_says_what_it_is():
    image = mg.placeholder(mg.float32, [None, 8, 8, 1], "image")
    features = mg.nn.conv2d(image, mg.Variable(mg.ones([3, 3, 1, 4]), name="filters"), 1, "SAME")
    seen = Seen(mg.draw(features))
    assert len(seen.cards) == 3 and seen.card("features") == "features Conv2D"
