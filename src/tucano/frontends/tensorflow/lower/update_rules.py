"""What each of TensorFlow's optimizers does to a weight and to its slots in one step.

A rule takes the values of the op's variables in their order, then its other inputs and attributes
under TensorFlow's names, and gives the variables' new values.
"""

from __future__ import annotations

from collections.abc import Callable

from tucano.ir import Value
from tucano.ops import Builder


def _towards(average: Value, sample: Value, decay: Value) -> Value:
    """The next value of a moving average."""
    return average + (sample - average) * (1 - decay)


def _shrunk(b: Builder, x: Value, amount: Value) -> Value:
    """Nearer to zero by that amount, but not past it."""
    return b.sign(x) * b.maximum(b.abs(x) - b.maximum(amount, 0), 0)


def _descent(b: Builder, var: Value, *, grad: Value, alpha: Value) -> list[Value]:
    return [var - grad * alpha]


def _proximal_descent(
    b: Builder, var: Value, *, grad: Value, alpha: Value, l1: Value, l2: Value
) -> list[Value]:
    return [_shrunk(b, var - grad * alpha, alpha * l1) / (1 + l2 * alpha)]


def _momentum(
    b: Builder,
    var: Value,
    accum: Value,
    *,
    grad: Value,
    lr: Value,
    momentum: Value,
    use_nesterov: bool,
) -> list[Value]:
    accum = accum * momentum + grad
    return [var - (grad + accum * momentum if use_nesterov else accum) * lr, accum]


def _keras_momentum(
    b: Builder,
    var: Value,
    accum: Value,
    *,
    grad: Value,
    lr: Value,
    momentum: Value,
    use_nesterov: bool,
) -> list[Value]:
    step = grad * lr
    accum = accum * momentum - step
    return [var + (accum * momentum - step if use_nesterov else accum), accum]


def _adagrad(
    b: Builder,
    var: Value,
    accum: Value,
    *,
    grad: Value,
    lr: Value,
    update_slots: bool,
    epsilon: Value | None = None,
) -> list[Value]:
    accum = accum + b.square(grad) if update_slots else accum
    root = b.sqrt(accum) if epsilon is None else b.sqrt(accum) + epsilon
    return [var - grad * lr / root, accum]


def _proximal_adagrad(
    b: Builder, var: Value, accum: Value, *, grad: Value, lr: Value, l1: Value, l2: Value
) -> list[Value]:
    accum += b.square(grad)
    return [*_proximal_descent(b, var, grad=grad, alpha=lr / b.sqrt(accum), l1=l1, l2=l2), accum]


def _dual_averaging(
    b: Builder,
    var: Value,
    total: Value,
    squares: Value,
    *,
    grad: Value,
    lr: Value,
    l1: Value,
    l2: Value,
    global_step: Value,
) -> list[Value]:
    total, squares, steps = total + grad, squares + b.square(grad), b.cast(global_step, var.dtype)
    var = -lr * _shrunk(b, total, steps * l1) / (l2 * steps * lr + b.sqrt(squares))
    return [var, total, squares]


def _adadelta(
    b: Builder,
    var: Value,
    accum: Value,
    accum_update: Value,
    *,
    grad: Value,
    lr: Value,
    rho: Value,
    epsilon: Value,
) -> list[Value]:
    accum = _towards(accum, b.square(grad), rho)
    update = b.sqrt(accum_update + epsilon) / b.sqrt(accum + epsilon) * grad
    return [var - update * lr, accum, _towards(accum_update, b.square(update), rho)]


def _ftrl(
    b: Builder,
    var: Value,
    accum: Value,
    linear: Value,
    *,
    grad: Value,
    lr: Value,
    l1: Value,
    l2: Value,
    lr_power: Value,
    multiply_linear_by_lr: bool,
    l2_shrinkage: Value | None = None,
) -> list[Value]:
    grown = accum + b.square(grad)
    before, after = (
        b.sqrt(x) if lr_power.uniform == -0.5 else b.pow(x, -lr_power) for x in (accum, grown)
    )
    if l2_shrinkage is not None:
        grad += 2 * l2_shrinkage * var
    if multiply_linear_by_lr:
        linear += grad * lr - (after - before) * var
        l1, quadratic = l1 * lr, after + 2 * l2 * lr
    else:
        linear += grad - (after - before) / lr * var
        quadratic = after / lr + 2 * l2
    return [
        b.select(b.abs(linear) > l1, (l1 * b.sign(linear) - linear) / quadratic, 0),
        grown,
        linear,
    ]


def _adam(
    b: Builder,
    var: Value,
    m: Value,
    v: Value,
    *largest_v: Value,
    grad: Value,
    beta1_power: Value,
    beta2_power: Value,
    lr: Value,
    beta1: Value,
    beta2: Value,
    epsilon: Value,
    use_nesterov: bool,
) -> list[Value]:
    """AMSGrad has one more variable."""
    rate = lr * b.sqrt(1 - beta2_power) / (1 - beta1_power)
    m, v = _towards(m, grad, beta1), _towards(v, b.square(grad), beta2)
    squares = [v, *(b.maximum(largest, v) for largest in largest_v)]
    direction = _towards(m, grad, beta1) if use_nesterov else m
    return [var - direction * rate / (b.sqrt(squares[-1]) + epsilon), m, *squares]


def _adamax(
    b: Builder,
    var: Value,
    m: Value,
    v: Value,
    *,
    grad: Value,
    beta1_power: Value,
    lr: Value,
    beta1: Value,
    beta2: Value,
    epsilon: Value,
) -> list[Value]:
    m, v = _towards(m, grad, beta1), b.maximum(beta2 * v, b.abs(grad))
    return [var - lr / (1 - beta1_power) * (m / (v + epsilon)), m, v]


def _rmsprop(
    b: Builder,
    var: Value,
    *slots: Value,
    grad: Value,
    lr: Value,
    rho: Value,
    momentum: Value,
    epsilon: Value,
) -> list[Value]:
    """The centred form has the mean gradient as its first slot."""
    means = [_towards(mean, grad, rho) for mean in slots[:-2]]
    square = _towards(slots[-2], b.square(grad), rho)
    variance = square - b.square(means[0]) if means else square
    step = slots[-1] * momentum + grad * lr / b.sqrt(variance + epsilon)
    return [var - step, *means, square, step]


def _by_sign(
    b: Builder,
    var: Value,
    m: Value,
    *,
    grad: Value,
    lr: Value,
    sign_decay: Value,
    beta: Value,
    alpha: Value | None = None,
    logbase: Value | None = None,
) -> list[Value]:
    """AddSign has `alpha`, and PowerSign has `logbase`."""
    m = _towards(m, grad, beta)
    agreement = sign_decay * b.sign(grad) * b.sign(m)
    gain = agreement + (alpha or 0) if logbase is None else b.exp(logbase * agreement)
    return [var - lr * gain * grad, m]


# By what follows "Apply" in the op's name.
RULES: dict[str, Callable[..., list[Value]]] = {
    "GradientDescent": _descent,
    "ProximalGradientDescent": _proximal_descent,
    "Momentum": _momentum,
    "KerasMomentum": _keras_momentum,
    "Adagrad": _adagrad,
    "AdagradV2": _adagrad,
    "ProximalAdagrad": _proximal_adagrad,
    "AdagradDA": _dual_averaging,
    "Adadelta": _adadelta,
    "Ftrl": _ftrl,
    "FtrlV2": _ftrl,
    "Adam": _adam,
    "AdamWithAmsgrad": _adam,
    "AdaMax": _adamax,
    "RMSProp": _rmsprop,
    "CenteredRMSProp": _rmsprop,
    "AddSign": _by_sign,
    "PowerSign": _by_sign,
}
