import sys
import time

import keras
import numpy

keras.utils.set_random_seed(0)
x = numpy.random.rand(40, 1)
model = keras.Sequential([keras.Input((1,)), keras.layers.Dense(1)])
model.compile(keras.optimizers.SGD(0.1), "mse", metrics=["mae"])
slowly = keras.callbacks.LambdaCallback(on_train_batch_end=lambda batch, logs: time.sleep(0.06))
options = {"validation_data": (x, 3 * x), "callbacks": [slowly], "verbose": int(sys.argv[1])}
model.fit(x, 3 * x, batch_size=8, epochs=3, **options)
