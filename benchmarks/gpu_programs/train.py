"""Train a small network. At full precision, `oddout compare` must find no bug on a correct GPU."""

import jax
import jax.numpy as jnp


def predict(weights, inputs):
    hidden = jax.nn.gelu(inputs @ weights["hidden"])
    hidden = (hidden - hidden.mean(-1, keepdims=True)) / hidden.std(-1, keepdims=True)
    return hidden @ weights["output"]


def compute_loss(weights, inputs, labels):
    log_probabilities = jax.nn.log_softmax(predict(weights, inputs))
    return -jnp.take_along_axis(log_probabilities, labels[:, None], axis=1).mean()


@jax.jit
def update_weights(weights, inputs, labels):
    loss, gradients = jax.value_and_grad(compute_loss)(weights, inputs, labels)
    return jax.tree.map(lambda weight, gradient: weight - 0.1 * gradient, weights, gradients), loss


def main():
    keys = jax.random.split(jax.random.key(0), 4)
    weights = {
        "hidden": jax.random.normal(keys[0], (64, 128)) / 8,
        "output": jax.random.normal(keys[1], (128, 10)) / 11,
    }
    inputs = jax.random.normal(keys[2], (256, 64))
    labels = jax.random.randint(keys[3], (256,), 0, 10)
    for _ in range(30):
        weights, loss = update_weights(weights, inputs, labels)
    print("loss", loss)


if __name__ == "__main__":
    main()
