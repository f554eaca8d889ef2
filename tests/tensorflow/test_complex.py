"""Complex images in graphs and in Keras."""

import keras
import numpy as np
import pytest
import tensorflow as tf

import tf_impl

LINE, HALF = np.complex64([1 + 2j, 3 - 4j]), np.float32([[0.5]])


@pytest.mark.slow
@pytest.mark.parametrize("jit_compile", [False, True])
def test_tensorflow_traces_a_variable(jit_compile):
    image = tf.Variable(LINE)

    @tf.function(input_signature=[tf.TensorSpec([None, 1])], jit_compile=jit_compile)
    def function(points):
        with tf.GradientTape() as tape:
            values = tf_impl.sample(image, points, fill=1j)
            energy = tf.math.real(values * tf.math.conj(values))
        return values, tape.gradient(energy, image)

    assert [part.numpy().tolist() for part in function(HALF)] == [[2 - 1j], [2 - 1j] * 2]


@pytest.mark.slow
def test_a_keras_layer_saves_a_complex_fill(tmp_path):
    inputs = [keras.Input((1, 2), dtype="complex64"), keras.Input((1, 1))]
    keras.Model(inputs, tf_impl.layers.Sample(fill=1 + 2j)(*inputs)).save(tmp_path / "model.keras")
    model = keras.models.load_model(tmp_path / "model.keras")
    assert model([LINE[None, None], 3 * HALF[None]]).numpy().tolist() == [[[2 - 1j]]]
