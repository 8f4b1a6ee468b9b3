"""Reads a command's words: those of the command line, and those in `--a` and `--b`.

The flags are imported late, so that help appears at once.
"""

import functools
from typing import Any, ClassVar

from typer.core import TyperCommand

from trainmark.errors import InputError


class Parser(TyperCommand):
    # Such as "run" or "data show".
    command: ClassVar[str]

    def __init__(self, *arguments: Any, **settings: Any) -> None:
        super().__init__(*arguments, **settings)
        del self.params

    @functools.cached_property
    def params(self) -> list[Any]:  # type: ignore[override]
        from trainmark.api.flags import parameters_of

        return parameters_of(self.command)

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        from trainmark.api.flags import trailing_name
        from trainmark.api.trailing import split_command

        if not (name := trailing_name(self.command)):
            return super().parse_args(ctx, args)
        with_values = [p.opts[0] for p in self.params if not getattr(p, "is_flag", True)]
        try:
            own, command = split_command(args, with_values)
        except InputError as error:
            ctx.fail(str(error))
        rest = super().parse_args(ctx, own)
        ctx.params[name] = command
        return rest

    def read(self, words: list[str]) -> dict[str, Any]:
        """What the words after the command's name give it, as text. Nothing is run."""
        from trainmark.api.flags import only_given

        try:
            return only_given(self.make_context(self.command, words).params)
        except Exception as error:
            if not hasattr(error, "format_message"):  # typer does not export its parser's errors.
                raise
            raise InputError(f"in `{self.command}`: {error.format_message()}") from None
