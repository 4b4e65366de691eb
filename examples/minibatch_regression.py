"""Minibatch SGD on the 13 features of Boston's housing, tested on rows that it has not seen."""

import numpy as np

from minigraph.models import LinearRegression, datasets, train_test_split

X, y = datasets.load_boston()


def experiment(seed):
    X_train, X_test, y_train, y_test = train_test_split(X, y, test_size=0.2, seed=seed)
    # The model standardises the features for training, and reports in their own units.
    model = LinearRegression(
        solver="sgd", batch_size=10, learning_rate=0.05, epochs=5, tol=None, seed=seed
    ).fit(X_train, y_train)
    predicted = model.predict(X_test)
    return model.summary().mse, np.mean((predicted - y_test) ** 2), predicted[0], y_test[0]


train_mse, test_mse, predicted, actual = experiment(seed=0)
print(f"MSE: {train_mse:.2f} in training, {test_mse:.2f} in the test")
print(f"The first test tract: predicted {predicted:.1f}, actual {actual:.1f}")

best = LinearRegression().fit(X, y)
print(f"Least squares on all the rows: MSE {best.summary().mse:.6f}")
