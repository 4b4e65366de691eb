"""A card has the name that the program gave its tensor, however the assignment was written."""

import pickle
import re
from types import SimpleNamespace

import minigraph as mg


def titles(*tensors, **options):
    source = mg.draw(tensors, **options).source
    return sorted(re.findall(r'port="p0".*?<b>(.*?)</b>', source))


def test_assignments_in_a_function():
    a, b = mg.placeholder(mg.float32), mg.Variable(1.0)
    c, d, e, f = mg.sin(a), mg.constant(2.0), abs(b), sum([a, b])
    g = h = c * d + e
    h += f
    chosen = mg.exp(h) if g is not None else mg.log(h)
    result = mg.square(inner := chosen + 1).op.node
    assert inner is not result
    expected = "a b c d e f_1 f_2 g h chosen inner Square mul"
    assert titles(result) == sorted(expected.split())


def test_assignments_at_the_top_of_a_program_with_no_source_file():
    many = "".join(f"unused{k} = {k}\n" for k in range(300))  # Later names take two instructions.
    program = {"mg": mg}
    exec(f"{many}a, b = mg.constant(1.0), mg.Variable(2.0)\nc = mg.zeros([]) + a * b", program)
    assert titles(program["c"]) == ["a", "b", "c", "mul", "zeros"]


def test_attributes_and_returned_values():
    def layer(x):
        z = x * 2
        return mg.tanh(z)

    model = SimpleNamespace()
    model.x = mg.placeholder(mg.float32)
    first = layer(model.x)
    second = layer(first)
    assert titles(second) == ["first", "second", "x", "z_1", "z_2"]


def test_a_call_that_builds_many_nodes_names_only_its_result():
    x = h = mg.placeholder(mg.float32, [None, 2])
    for _ in range(2):
        h = mg.layers.dense(h, 2, mg.tanh, use_bias=False)
    chances = mg.nn.softmax(h)
    states = mg.scan(lambda state, row: state + row, chances, x[0])
    assert " ".join(titles(chances)) == "MatMul MatMul chances h_1 h_2 kernel kernel x"
    assert titles(chances, depth=0) == ["chances", "h_1", "h_2", "x"]
    assert {"states", "state", "element", "add"} <= set(titles(states))


def test_a_given_name_comes_first():
    k = 1
    a = mg.placeholder(mg.float32, [], f"input{k}")
    b = mg.reduce_mean(a, name="Mean")
    input1 = b + 1
    with mg.name_scope("block"):
        out = mg.sin(mg.cos(input1))
    assert titles(out) == ["Cos", "Mean", "input1", "input1_1", "out"]
    assert titles(out, depth=0) == ["Mean", "block", "input1", "input1_1"]


def test_the_graph_keeps_its_own_names_and_still_pickles():
    w = mg.Variable(1.0)
    twice = 2 * w
    assert titles(twice) == ["twice", "w"]
    assert (w.name, twice.name) == ("Variable:0", "mul:0")
    assert " ".join(titles(pickle.loads(pickle.dumps(twice)))) == "Variable mul"
