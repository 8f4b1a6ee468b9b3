"""`trainmark list`."""

import dataclasses
from typing import Any

from trainmark.cli.output import print_json
from trainmark.models.catalog import MODELS
from trainmark.models.weights import parameter_count
from trainmark.options.commands import Printing
from trainmark.planning.suites.catalog import built_in_suites
from trainmark.reporting.console import stdout_console
from trainmark.reporting.listing import ListedModel, print_models, print_suites


def main(own: Printing, given: dict[str, Any]) -> int:
    models = [
        ListedModel(
            name=model.name,
            summary=model.summary,
            task=model.task,
            input_shape=model.input_shape,
            classes=model.classes,
            parameters=parameter_count(model.build(model.input_shape, model.classes)),
            optimizer=model.optimizer,
            lr=model.lr,
            cpu_batch_size=model.cpu_batch_size,
            gpu_batch_size=model.gpu_batch_size,
        )
        for model in MODELS.values()
    ]
    if own.json:
        suites = [{"name": name, "summary": text} for name, text in built_in_suites().items()]
        print_json(models=[dataclasses.asdict(model) for model in models], suites=suites)
    else:
        print_models(stdout_console(), models)
        print_suites(stdout_console(), built_in_suites())
    return 0
