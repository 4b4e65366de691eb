"""TF1's larger names, held to the answers that TensorFlow wrote."""

import json

import pytest
from tf1_table import ANSWERS, CASES, answers, assert_same

import minigraph as mg

THEIRS = json.loads(ANSWERS.read_text("utf-8"))


@pytest.mark.parametrize("name", CASES)
def test_values_gradients_and_variables(name, path):
    assert_same(answers(mg, name, **path), THEIRS[name])
