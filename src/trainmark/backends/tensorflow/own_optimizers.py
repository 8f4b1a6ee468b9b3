"""Users' optimizers in the forms that Keras's own step does not take."""

from typing import Any

import keras

from trainmark.backends.native import held_by, members, unusable_optimizer
from trainmark.errors import CaseError


class Several:
    """Optimizers or their wrappers, each given the gradients of its own variables."""

    def __init__(self, optimizers: Any) -> None:
        self._members = members(optimizers)
        for each in self._members:
            if not hasattr(each, "apply") and not hasattr(each, "apply_gradients"):
                raise unusable_optimizer(each, "apply() or apply_gradients()")
        if self._members[1:] and not all(map(variables_within, self._members)):
            raise CaseError(
                "failed",
                "it is not known which weights each of the model's optimizers trains. "
                "Call optimizer.build(variables) on each, or return a 'step' that uses them",
            )
        inner = optimizers_within(optimizers)
        self._scaling = [each for each in inner if hasattr(each, "inner_optimizer")]
        if self._scaling and inner[1:]:
            raise CaseError("unsupported", "several optimizers that scale the loss need a 'step'")

    def scale_loss(self, loss: Any) -> Any:
        return self._scaling[0].scale_loss(loss) if self._scaling else loss

    def apply(self, gradients: list[Any], variables: list[Any]) -> None:
        by_id = dict(zip(map(id, variables), gradients, strict=True))
        for each in self._members:
            own = [one for one in variables_within(each) or variables if id(one) in by_id]
            if hasattr(each, "apply"):
                each.apply([by_id[id(one)] for one in own], own)
            else:
                each.apply_gradients([(by_id[id(one)], one) for one in own])


def optimizers_within(own: Any) -> list[Any]:
    return held_by(own, lambda each: isinstance(each, keras.optimizers.Optimizer))


def variables_within(own: Any) -> list[Any]:
    """A Keras optimizer learns its variables when it is built."""
    inner = [getattr(each, "inner_optimizer", each) for each in optimizers_within(own)]
    return [variable for each in inner for variable in each._trainable_variables]
