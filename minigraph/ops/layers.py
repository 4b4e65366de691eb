"""Layers of a network. Those that need variables make their own."""

import operator
import re
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from .. import primitives as p
from ..core import Scalar, Size, Tensor, TensorLike, Variable, shapes
from ..core.errors import InvalidArgumentError, ShapeError, refuse, user_line
from ..core.graph import convert_to_tensor, get_default_graph
from ..support.nests import map_leaves
from . import nn
from .arrays import identity, reshape, shape
from .branches import cond
from .collecting import GraphKeys
from .initializers import ones_initializer, zeros_initializer
from .math import add, cast, maximum, minimum, published, square
from .reductions import reduce_prod, reduce_sum
from .scopes import VariableScope, get_variable, get_variable_scope, regularize, variable_scope
from .sizes import AxesLike, fixed_axes, known_rank

__all__ = [
    "Dense", "Layer", "average_pooling1d", "average_pooling2d", "batch_normalization", "conv1d",
    "conv2d", "conv2d_transpose", "dense", "dropout", "flatten", "max_pooling1d", "max_pooling2d",
]  # fmt: skip


class Product(NamedTuple):
    """How a kind of layer multiplies by its kernel. The defaults are a dense layer's."""

    layer: str = "dense"
    shape: Callable[[int, int], list[int]] = lambda inputs, units: [inputs, units]
    of: Callable[[Tensor, Tensor], Tensor] = operator.matmul


_ACTIVATIONS = {"elu", "relu", "selu", "sigmoid", "softmax", "softplus", "softsign", "tanh"}


def dense(
    inputs: TensorLike,
    units: int,
    activation: Callable[[Tensor], Tensor] | str | None = None,
    use_bias: bool = True,
    kernel_initializer: Any = None,
    bias_initializer: Any = zeros_initializer,
    kernel_regularizer: Any = None,
    bias_regularizer: Any = None,
    activity_regularizer: Any = None,
    kernel_constraint: None = None,
    bias_constraint: None = None,
    trainable: bool = True,
    name: str | None = None,
    reuse: object = None,
    *,
    _product: Product = Product(),
) -> Tensor:
    """activation(inputs @ kernel + bias), with the variables `name/kernel` and `name/bias`."""
    default = _product.layer
    refuse(default, kernel_constraint=kernel_constraint, bias_constraint=bias_constraint)
    kernel = ("kernel", kernel_initializer, kernel_regularizer)
    bias = ("bias", bias_initializer, bias_regularizer) if use_bias else None
    with variable_scope(default if reuse and not name else name, default, [inputs], reuse=reuse):
        y = activation_of(activation)(affine(inputs, units, kernel, bias, trainable, _product))
        penalty = activity_regularizer(y) if activity_regularizer else None
        regularize(None if penalty is None else penalty / y.count((0,), y.dtype))
        return y


def activation_of(given: Any) -> Callable[[Tensor], Tensor]:
    """The function for an `activation` argument: a function, its name in `nn`, or None."""
    if given in (None, "linear"):
        return lambda x: x
    if isinstance(given, str) and given not in _ACTIVATIONS:
        raise InvalidArgumentError(f"There is no activation called {given!r}.\n  at {user_line()}")
    return getattr(nn, given) if isinstance(given, str) else given  # type: ignore[no-any-return]


def affine(
    inputs: Any, units: int, kernel: Any, bias: Any, trainable: bool, product: Product = Product()
) -> Tensor:
    """inputs @ kernel + bias. Each is given by its name, its initializer and its regularizer."""
    x = convert_to_tensor(inputs)
    if not x.dims or x.dims[-1] is None:
        raise ShapeError(
            f"A layer needs to know the last size of {x}. Give the placeholder a shape such "
            f"as [None, 3].{x.built_at}"
        )

    def variable(sizes: list[int], name: str, initializer: Any, regularizer: Any) -> Tensor:
        return get_variable(name, sizes, x.dtype, initializer, regularizer, trainable)

    y = product.of(x, variable(product.shape(x.dims[-1], units), *kernel))
    return y if bias is None else add(y, variable([units], *bias), "BiasAdd")


class Layer:
    """A subclass defines `call`, and may make variables in `build`. All calls share them."""

    # The defaults are here, since TF1 programs often leave out `super().__init__()`.
    trainable, built, _name, _reuse, dtype = True, False, "", None, None
    variable_scope: VariableScope | None = None

    def __init__(
        self, trainable: bool = True, name: str | None = None, dtype: Any = None, **unsupported: Any
    ) -> None:
        self._reuse = unsupported.pop("_reuse", None)
        refuse(type(self).__name__, **unsupported)
        self.trainable, self._name, self.dtype = trainable, name or "", dtype

    def build(self, input_shape: Any) -> None:
        """Runs once, before the first `call`."""

    call: Callable[..., Any]

    def __call__(self, *inputs: Any, scope: Any = None, **options: Any) -> Any:
        self._graph = get_default_graph()
        with variable_scope(self._own_scope(scope), reuse=self.built or self._reuse):
            if not self.built:
                first = inputs[0] if inputs else options.get("inputs")
                self.build(map_leaves(lambda x: getattr(x, "shape", None), first))
            outputs = self.call(*inputs, **options)
        self.built = True
        return outputs

    def _own_scope(self, given: Any) -> VariableScope:
        if self.variable_scope is None:
            # BasicLSTMCell gives "basic_lstm_cell".
            words = re.sub("(?<=[a-z])(?=[A-Z])|(?<=.)(?=[A-Z][a-z])", "_", type(self).__name__)
            name = self._name or words.lower()
            given = given or (name if self._reuse else None)
            with variable_scope(given, name, dtype=self.dtype, auxiliary_name_scope=False) as own:
                self.variable_scope = own
        return self.variable_scope

    def add_weight(self, *args: Any, trainable: bool = True, **options: Any) -> Variable:
        """`get_variable`, which gives no trainable variable if the layer is not trainable."""
        options["trainable"] = trainable and self.trainable
        return get_variable(*args, **options)

    @property
    def variables(self) -> list[Variable]:
        """Those that `get_variable` has made in its scope."""
        if self.variable_scope is None or not self.built:
            return []
        shared, prefix = self._graph.notes["shared variables"], self.variable_scope.name + "/"
        return [x for name, x in shared.items() if name.startswith(prefix)]

    @property
    def trainable_variables(self) -> list[Variable]:
        return [x for x in self.variables if x.trainable]

    apply = property(lambda self: self.__call__)
    add_variable, trainable_weights = add_weight, trainable_variables
    weights = global_variables = variables


class Dense(Layer):
    """`dense` as an object, whose calls all share one `kernel` and `bias`."""

    kernel = property(lambda self: self.variables[0])
    bias = property(lambda self: [*self.variables, None][1])

    def __init__(self, units: int, *args: Any, name: str | None = None, **options: Any) -> None:
        super().__init__(name=name, _reuse=options.pop("_reuse", None))
        self.units, self._args, self._options = units, args, options

    def call(self, inputs: TensorLike) -> Tensor:
        self._options["name"] = get_variable_scope()
        return dense(inputs, self.units, *self._args, **self._options)


def sliding(kind: str, size: Any, strides: Any, padding: str, dilation: Any) -> Product:
    """The product of the convolution that `nn` calls `kind`."""
    rank, convolve = 1 if kind == "conv1d" else 2, getattr(nn, kind)
    window, steps = (np.broadcast_to(x, rank).tolist() for x in (size, strides))
    if not kind.endswith("transpose"):
        of = partial(convolve, padding=padding.upper(), dilations=dilation)
        return Product(kind, lambda *last: [*window, *last], lambda x, w: of(x, w, steps))

    def spread(x: Tensor, w: Tensor) -> Tensor:
        more = np.subtract(window, steps).clip(0).tolist() if padding.upper() == "VALID" else [0, 0]
        places = [x.size_along(at + 1) * steps[at] + more[at] for at in range(2)]
        return nn.conv2d_transpose(x, w, [x.size_along(0), *places, w.sizes[2]], steps, padding)

    refuse(kind, dilation_rate=np.any(np.not_equal(dilation, 1)).item())
    return Product(kind, lambda *last: [*window, *last[::-1]], spread)


def _convolution(kind: str) -> Callable[..., Tensor]:
    def layer(
        inputs: Any,
        filters: int,
        kernel_size: Any,
        strides: Any = 1,
        padding: str = "valid",
        **rest: Any,
    ) -> Tensor:
        refuse(kind, data_format=rest.pop("data_format", "channels_last") != "channels_last")
        product = sliding(kind, kernel_size, strides, padding, rest.pop("dilation_rate", 1))
        return dense(inputs, filters, _product=product, **rest)

    return published(layer, kind, f"`dense`, and its keywords, with `nn.{kind}` for its product.")


def _pooling(kind: str, pool: Callable[..., Tensor]) -> Callable[..., Tensor]:
    def layer(
        inputs: Any, pool_size: Any, strides: Any, padding: str = "valid", **rest: Any
    ) -> Tensor:
        refuse(kind, data_format=rest.pop("data_format", "channels_last") != "channels_last")
        if kind.endswith("2d"):
            return pool(inputs, pool_size, strides, padding, **rest)
        window, steps = ([1, *np.ravel(x)] for x in (pool_size, strides))
        return pool(convert_to_tensor(inputs)[:, None], window, steps, padding, **rest)[:, 0]

    return published(layer, kind, pool.__doc__ or "")


conv1d, conv2d, conv2d_transpose = map(_convolution, ["conv1d", "conv2d", "conv2d_transpose"])
max_pooling1d, max_pooling2d = (_pooling(f"max_pooling{n}d", nn.max_pool) for n in "12")
average_pooling1d, average_pooling2d = (_pooling(f"average_pooling{n}d", nn.avg_pool) for n in "12")


def flatten(
    inputs: TensorLike, name: str | None = None, data_format: str = "channels_last"
) -> Tensor:
    """A matrix with one row for each item of the batch."""
    refuse("flatten", data_format=data_format != "channels_last")
    x = convert_to_tensor(inputs)
    known = shapes.size(x.dims and x.dims[1:])
    width = reduce_prod(shape(x)[1:]) if known is None else known
    return reshape(x, [x.size_along(0), width], name or "flatten")


def dropout(
    inputs: TensorLike,
    rate: Scalar = 0.5,
    noise_shape: Tensor | Sequence[Size | None] | None = None,
    seed: int | None = None,
    training: TensorLike = False,
    name: str | None = None,
) -> Tensor:
    """`nn.dropout` while `training`, which may be a tensor, is true. Otherwise the inputs."""
    x = convert_to_tensor(inputs)
    if isinstance(training, Tensor):
        rate = cast(training, x.dtype) * cast(rate, x.dtype)
    elif not training:
        return identity(x, name)
    return nn.dropout(x, None, noise_shape, seed, name, rate)


def batch_normalization(
    inputs: TensorLike,
    axis: AxesLike = -1,
    momentum: Scalar = 0.99,
    epsilon: float = 1e-3,
    center: bool = True,
    scale: bool = True,
    beta_initializer: Any = zeros_initializer,
    gamma_initializer: Any = ones_initializer,
    moving_mean_initializer: Any = zeros_initializer,
    moving_variance_initializer: Any = ones_initializer,
    beta_regularizer: Any = None,
    gamma_regularizer: Any = None,
    beta_constraint: None = None,
    gamma_constraint: None = None,
    training: TensorLike = False,
    trainable: bool = True,
    name: str | None = None,
    reuse: object = None,
    *,
    renorm_momentum: float = 0.99,
    fused: bool | None = None,
    **unsupported: None,
) -> Tensor:
    """Each feature along `axis` standardised, then scaled by `gamma` and shifted by `beta`.

    While `training`, which may be a tensor, it uses the batch's mean and variance, and otherwise
    their moving averages. As in TF1, those move only when the collection UPDATE_OPS is run.
    """
    default = "batch_normalization"
    refuse(default, beta_constraint=beta_constraint, gamma_constraint=gamma_constraint)
    refuse(default, **unsupported)
    with variable_scope(default if reuse and not name else name, default, [inputs], reuse=reuse):
        given = convert_to_tensor(inputs)
        x, rank = cast(given, p.working(given.dtype)), known_rank(given, default)
        kept = [shapes.axis_of(at, rank) for at in fixed_axes(axis) or ()]
        spread = [size if at in kept else 1 for at, size in enumerate(x.dims or ())]
        if None in spread:
            raise ShapeError(f"{default}() needs to know the size of axis {axis} of {given}.")
        sizes = [spread[kept[0]]] if len(kept) == 1 else spread

        def variable(name: str, start: Any, penalty: Any = None) -> Any:
            trained = trainable and name in ("gamma", "beta")
            return get_variable(name, sizes, x.dtype, start, penalty, trained)

        gamma = variable("gamma", gamma_initializer, gamma_regularizer) if scale else None
        beta = variable("beta", beta_initializer, beta_regularizer) if center else None
        averages = [
            variable("moving_mean", moving_mean_initializer),
            variable("moving_variance", moving_variance_initializer),
        ]

        others = tuple(at for at in range(rank) if at not in kept)
        count = x.count(others, x.dtype)

        def of_batch() -> list[Tensor]:
            # The moments of an empty batch are 0, since a NaN would reach the gradient of gamma.
            mean = reduce_sum(x, others, keepdims=True) / maximum(count, 1)
            variance = reduce_sum(square(x - mean), others) / maximum(count, 1)
            return [reshape(mean, sizes), reshape(variance, sizes)]

        if isinstance(training, Tensor):
            moments = cond(training, of_batch, lambda: averages)
        else:
            moments = of_batch() if training else averages
        if trainable and moments is not averages:
            # When `training` is fed false, the moments are the averages, which then stay put.
            share = cast(1 - momentum, x.dtype) * minimum(count, 1)
            for average, moment in zip(averages, moments):
                update = average.assign_sub((average - moment) * share)
                x.graph.add_to_collection(GraphKeys.UPDATE_OPS, update)
        mean, variance = (reshape(moment, spread) for moment in moments)
        offset, factor = (None if part is None else reshape(part, spread) for part in (beta, gamma))
        return cast(nn.batch_normalization(x, mean, variance, offset, factor, epsilon), given.dtype)
