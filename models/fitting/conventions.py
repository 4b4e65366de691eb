"""scikit-learn's conventions for an estimator, met without importing it."""

import inspect
from typing import Any, Self

from .checks import one_of


class Conventions:
    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return {name: getattr(self, name) for name in inspect.signature(type(self)).parameters}

    def set_params(self, **settings: Any) -> Self:
        for name in settings:
            one_of(f"A setting of {type(self).__name__}", name, list(self.get_params()))
        vars(self).update(settings)
        return self

    def __repr__(self) -> str:
        changed = [
            f"{name}={getattr(self, name)!r}"
            for name, parameter in inspect.signature(type(self)).parameters.items()
            if repr(getattr(self, name)) != repr(parameter.default)
        ]
        return f"{type(self).__name__}({', '.join(changed)})"

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import RegressorTags, Tags, TargetTags

        return Tags("regressor", TargetTags(required=True), regressor_tags=RegressorTags())

    def get_metadata_routing(self) -> Any:
        """Ask a Pipeline or a search to pass on the weights and errors that it is given."""
        from sklearn.utils.metadata_routing import MetadataRequest

        request = MetadataRequest(owner=type(self).__name__)
        request.fit.add_request(param="sample_weight", alias=True)
        request.fit.add_request(param="sigma", alias=True)
        request.score.add_request(param="sample_weight", alias=True)
        return request
