"""`tf.nn.rnn_cell`: functions from an input and a state to an output and the next state."""

from collections import namedtuple
from collections.abc import Sequence
from typing import Any

import minigraph as mg

from ..core import Scalar, Size, Tensor, shapes
from ..core.errors import refuse
from ..ops.layers import Layer, activation_of, affine
from ..support.nests import map_leaves

__all__ = [
    "BasicLSTMCell", "BasicRNNCell", "DropoutWrapper", "GRUCell", "LSTMCell", "LSTMStateTuple",
    "MultiRNNCell", "RNNCell",
]  # fmt: skip

LSTMStateTuple = namedtuple("LSTMStateTuple", "c h")


class RNNCell(Layer):
    """A subclass defines `state_size`, `output_size` and `call(inputs, state)`."""

    def __call__(self, inputs: Any, state: Any, scope: Any = None) -> Any:  # type: ignore[override]
        return super().__call__(inputs, state, scope=scope)

    def zero_state(self: Any, batch_size: Size, dtype: Any) -> Any:
        return map_leaves(
            lambda x: mg.zeros([batch_size, *(shapes.as_shape(x) or ())], dtype), self.state_size
        )


class BasicRNNCell(RNNCell):
    """h = activation([inputs, h] @ kernel + bias), with tanh by default."""

    state_size = output_size = property(lambda self: self._num_units)

    def __init__(
        self, num_units: int, activation: Any = None, reuse: Any = None, **options: Any
    ) -> None:
        super().__init__(_reuse=reuse, **options)
        self._num_units, self._activation = num_units, activation_of(activation or "tanh")

    def _affine(self, x: Any, blocks: int, kernel: Any, bias: Any, prefix: str = "") -> Tensor:
        bias = bias or mg.zeros_initializer
        made = (prefix + "kernel", kernel, None), (prefix + "bias", bias, None)
        return affine(mg.concat(x, 1), blocks * self._num_units, *made, self.trainable)

    def call(self, inputs: Tensor, state: Any) -> tuple[Tensor, Any]:
        h = self._activation(self._affine([inputs, state], 1, None, None))
        return h, h


class GRUCell(BasicRNNCell):
    """One gate resets the state that a candidate sees, and one mixes that candidate in."""

    def __init__(
        self, *args: Any, kernel_initializer: Any = None, bias_initializer: Any = None, **rest: Any
    ) -> None:
        super().__init__(*args, **rest)
        self._initializers = kernel_initializer, bias_initializer

    def call(self, inputs: Tensor, state: Any) -> tuple[Tensor, Any]:
        kernel, bias = self._initializers
        gates = self._affine([inputs, state], 2, kernel, bias or mg.ones_initializer, "gates/")
        reset, kept = mg.split(mg.sigmoid(gates), 2, 1)
        candidate = self._affine([inputs, reset * state], 1, kernel, bias, "candidate/")
        h = kept * state + (1 - kept) * self._activation(candidate)
        return h, h


class LSTMCell(BasicRNNCell):
    """The kernel's four blocks are the input gate, the new value, the forget and output gates."""

    output_size = property(lambda self: self._num_proj or self._num_units)
    state_size = property(lambda self: self._joined(self._num_units, self.output_size, sum))

    def __init__(
        self,
        num_units: int,
        use_peepholes: bool = False,
        cell_clip: Scalar | None = None,
        initializer: Any = None,
        num_proj: int | None = None,
        *,
        forget_bias: float = 1.0,
        state_is_tuple: bool = True,
        **options: Any,
    ) -> None:
        super().__init__(num_units, **options)
        self._peepholes, self._clip, self._initializer = use_peepholes, cell_clip, initializer
        self._num_proj, self._forget_bias, self._is_tuple = num_proj, forget_bias, state_is_tuple

    def _joined(self, c: Any, h: Any, join: Any) -> Any:
        return LSTMStateTuple(c, h) if self._is_tuple else join([c, h])

    def call(self, inputs: Tensor, state: Any) -> tuple[Tensor, Any]:
        def weight(name: str, *sizes: int) -> Tensor:
            return self.add_weight(name, [self._num_units, *sizes], c.dtype, self._initializer)

        def peeping(gate: Tensor, letter: str, c: Tensor) -> Tensor:
            return mg.sigmoid(gate + weight(f"w_{letter}_diag") * c if self._peepholes else gate)

        c, h = state if self._is_tuple else mg.split(state, [self._num_units, self.output_size], 1)
        i, new, f, o = mg.split(self._affine([inputs, h], 4, self._initializer, None), 4, 1)
        c = peeping(f + self._forget_bias, "f", c) * c + peeping(i, "i", c) * self._activation(new)
        c = c if self._clip is None else mg.clip_by_value(c, -self._clip, self._clip)
        h = peeping(o, "o", c) * self._activation(c)
        h = h @ weight("projection/kernel", self._num_proj) if self._num_proj else h
        return h, self._joined(c, h, lambda parts: mg.concat(parts, 1))


class BasicLSTMCell(LSTMCell):
    """`LSTMCell` with no peepholes, clipping or projection."""

    def __init__(
        self, num_units: int, forget_bias: float = 1.0, state_is_tuple: bool = True, **rest: Any
    ) -> None:
        super().__init__(num_units, forget_bias=forget_bias, state_is_tuple=state_is_tuple, **rest)


class MultiRNNCell(RNNCell):
    """A stack of cells, each of which gets the output of the one before."""

    state_size = property(lambda self: tuple(cell.state_size for cell in self._cells))
    output_size = property(lambda self: self._cells[-1].output_size)

    def __init__(self, cells: Sequence[RNNCell], state_is_tuple: bool = True) -> None:
        refuse("MultiRNNCell", state_is_tuple=not state_is_tuple)
        self._cells = cells

    def zero_state(self, batch_size: Size, dtype: Any) -> Any:
        return tuple(cell.zero_state(batch_size, dtype) for cell in self._cells)

    def call(self, inputs: Tensor, state: Any) -> tuple[Tensor, Any]:
        states = []
        for at, (cell, before) in enumerate(zip(self._cells, state, strict=True)):
            with mg.variable_scope(f"cell_{at}"):
                inputs, after = cell(inputs, before)
            states.append(after)
        return inputs, tuple(states)


class DropoutWrapper(RNNCell):
    """A cell with fresh dropout at each step. As in TF1, an LSTM's `c` is never dropped."""

    state_size = property(lambda self: self._cell.state_size)
    output_size = property(lambda self: self._cell.output_size)
    zero_state = property(lambda self: self._cell.zero_state)
    variables = weights = property(lambda self: self._cell.variables)

    def __init__(
        self, cell: Any, input_keep_prob: Scalar = 1.0, output_keep_prob: Scalar = 1.0, **rest: Any
    ) -> None:
        self._cell, self._seed = cell, rest.pop("seed", None)
        self._keep = input_keep_prob, output_keep_prob, rest.pop("state_keep_prob", 1.0)
        super().__init__(**rest)

    def _dropped(self, x: Any, which: int) -> Any:
        if isinstance(keep := self._keep[which], int | float) and keep == 1:
            return x
        if isinstance(x, LSTMStateTuple):
            return x._replace(h=self._dropped(x.h, which))
        if isinstance(x, list | tuple):
            return type(x)(self._dropped(part, which) for part in x)
        return mg.nn.dropout(x, keep, seed=None if self._seed is None else 3 * self._seed + which)

    def __call__(self, inputs: Any, state: Any, scope: Any = None) -> Any:  # type: ignore[override]
        output, state = self._cell(self._dropped(inputs, 0), state, scope)
        return self._dropped(output, 1), self._dropped(state, 2)
