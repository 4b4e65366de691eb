"""Event files are read back with TensorBoard's own reader."""

import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import minigraph as mg

pytest.importorskip("tensorboardX")
reader = pytest.importorskip("tensorboard.backend.event_processing.event_accumulator")


def read(folder):
    return reader.EventAccumulator(str(folder), {"scalars": 0, "histograms": 0}).Reload()


def series(folder, tag):
    return [(event.step, event.value) for event in read(folder).Scalars(tag)]


def test_a_training_run_as_tf1_writes_it(tmp_path, path):
    w, step = mg.Variable([8.0, -8.0], name="w"), mg.Variable(0, trainable=False)
    with mg.name_scope("fit"):
        loss = mg.reduce_sum(w * w)
        mg.summary.scalar("loss", loss)
    mg.summary.histogram("weights", w)
    train = mg.train.GradientDescentOptimizer(0.25).minimize(loss, step)
    merged = mg.summary.merge_all()
    with mg.Session(**path) as sess, mg.summary.FileWriter(tmp_path, sess.graph) as writer:
        sess.run(mg.global_variables_initializer())
        for _ in range(3):
            value, _, count = sess.run([merged, train, step])
            writer.add_summary(value, count)
    assert series(tmp_path, "fit/loss") == [(1, 128), (2, 32), (3, 8)]
    histograms = [event.histogram_value for event in read(tmp_path).Histograms("weights")]
    assert [(each.min, each.max) for each in histograms] == [(-8, 8), (-4, 4), (-2, 2)]


@pytest.mark.parametrize(
    "values", [[], [0.0], [1e30, 1e30], [-1e30, 1e-30], [1, 2, 2], np.linspace(-3, 5, 999)], ids=len
)
def test_a_histogram_counts_every_value_in_its_bucket(tmp_path, values):
    values = np.array(values)
    with mg.summary.FileWriter(tmp_path) as writer:
        writer.add_summary(mg.Session().run(mg.summary.histogram("h", values)))
    histogram = read(tmp_path).Histograms("h")[0].histogram_value
    assert histogram.num == sum(histogram.bucket) == values.size
    assert histogram.sum == pytest.approx(values.sum())
    below = [(values < limit).sum() for limit in histogram.bucket_limit]
    assert np.cumsum(histogram.bucket).tolist() == below


def test_the_graph_has_each_node_once_with_its_inputs_and_shape(tmp_path):
    x = mg.placeholder(mg.float32, [None, 3], name="x")
    mg.placeholder(mg.float32, name="a:0")
    mg.group(mg.Variable(1.0, name="w").initializer, mg.exp(x, name="y"), name="both")
    mg.summary.FileWriter(tmp_path, mg.get_default_graph())
    listed = read(tmp_path).Graph().node
    nodes = {node.name: node for node in listed}
    assert len(nodes) == len(listed)
    assert (nodes["y"].op, nodes["y"].input) == ("Exp", ["x"])
    assert nodes["both"].input == ["^w/Assign", "^y"]
    assert [dim.size for dim in nodes["y"].attr["_output_shapes"].list.shape[0].dim] == [-1, 3]
    assert not any(":" in name for name in nodes)


def test_the_graph_leads_through_bodies_and_control_dependencies(tmp_path):
    xs, first = mg.placeholder(mg.float32, [3], name="xs"), mg.no_op(name="first")
    with mg.control_dependencies([first]):
        states = mg.scan(lambda h, x: mg.cond(x > 0, lambda: h * x, lambda: mg.sin(h)), xs, 1.0)
    mg.gradients(states, xs)
    mg.summary.FileWriter(tmp_path, mg.get_default_graph())
    inputs = {node.name: list(node.input) for node in read(tmp_path).Graph().node}
    assert inputs["scan/element"] == ["xs"]
    assert {"scan/cond/mul", "scan/cond/Sin"} <= set(inputs["scan/cond/result"])
    assert {"scan/cond/result", "^first"} <= set(inputs["scan/result"])
    assert {x.removeprefix("^") for each in inputs.values() for x in each} <= inputs.keys()


def test_tags_scopes_families_and_collections(tmp_path):
    assert mg.summary.merge_all() is None
    odd = 'it\'s {0} \\ "odd"\n'
    for name in ("a", "a", odd):
        mg.summary.scalar(name, 0)
    mg.summary.scalar("b", 1, family="f")
    mg.summary.scalar("c", [2.0], collections=["test"])

    def tags(folder, summary):
        with mg.summary.FileWriter(tmp_path / folder) as writer:
            writer.add_summary(mg.Session().run(summary))
        return read(tmp_path / folder).Tags()["scalars"]

    assert tags("all", mg.summary.merge_all()) == ["a", "a_1", "it_s__0_____odd__", "f/f/b"]
    assert tags("key", mg.summary.merge_all("test")) == ["c"]
    assert tags("scope", mg.summary.merge_all(scope="a")) == ["a", "a_1"]


def test_writers_that_share_a_folder_lose_nothing(tmp_path):
    value = mg.Session().run(mg.summary.scalar("s", 1.0))
    for step in range(2):
        with mg.summary.FileWriter(tmp_path) as writer:
            writer.add_summary(value, step)
    with pytest.raises(mg.errors.FailedPreconditionError, match="closed"):
        writer.add_summary(value, 2)
    writer.reopen()
    writer.add_summary(value, 2)
    writer.flush()
    assert series(tmp_path, "s") == [(0, 1), (1, 1), (2, 1)]


def test_events_from_many_threads_can_be_read_without_a_flush(tmp_path):
    writer, value = mg.summary.FileWriter(tmp_path), mg.Session().run(mg.summary.scalar("s", 1.0))
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(writer.add_summary, [value] * 203, range(203)))
    assert sorted(series(tmp_path, "s")) == [(step, 1) for step in range(203)]


def test_an_unpickled_summary_and_an_unclosed_writer_work_in_a_new_process(tmp_path):
    code = (
        "import pickle, sys; s = pickle.load(sys.stdin.buffer); import minigraph as mg;"
        "w = mg.summary.FileWriter(sys.argv[1]); w.add_summary(mg.Session(graph=s.graph).run(s), 7)"
    )
    data = pickle.dumps(mg.summary.scalar("s", 2.5))
    subprocess.run([sys.executable, "-c", code, tmp_path], input=data, check=True)
    assert series(tmp_path, "s") == [(7, 2.5)]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x, _: mg.summary.scalar("s", [1.0, 2.0]), "Expected one value"),
        (lambda x, _: mg.summary.scalar("s", x).eval({x: [1, 2]}), "Expected one value"),
        (lambda x, _: mg.summary.scalar(x, "s"), "name first"),
        (lambda x, _: mg.summary.scalar("s", "text"), "Expected numbers"),
        (lambda x, _: mg.summary.merge([x]), "Expected summaries"),
        (lambda x, _: mg.summary.histogram("h", x).eval({x: np.nan}), "NaN"),
        (lambda x, to: mg.summary.FileWriter(to).add_summary(mg.summary.scalar("s", x)), "run"),
        (lambda x, to: mg.summary.FileWriter(to, mg.Session()), "sess.graph"),
        (lambda x, to: mg.summary.FileWriter(to, session=mg.Session()), "`session`"),
    ],
)
def test_mistakes_get_a_clear_error(tmp_path, call, message):
    with mg.Session(), pytest.raises(mg.MinigraphError, match=message):
        call(mg.placeholder(mg.float32), tmp_path)


def test_a_summary_built_by_hand(tmp_path):
    with mg.summary.FileWriter(tmp_path) as writer:
        writer.add_summary(mg.Summary(value=[mg.Summary.Value(tag="r", simple_value=2.5)]), 7)
    assert series(tmp_path, "r") == [(7, 2.5)]
