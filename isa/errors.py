"""The errors that users see."""


class InputError(Exception):
    """Bad input or a missing tool. The command line prints it without a traceback and exits 2."""


class SourceError(InputError):
    """A mistake at a known place in a text file. `caret` is the column in `source`, if that is an excerpt."""

    def __init__(
        self,
        message: str,
        *,
        path: str,
        line: int,
        column: int = 1,
        source: str = "",
        caret: int | None = None,
        hint: str = "",
    ) -> None:
        text = f"{path}:{line}:{column}: {message}"
        if source:
            text += f"\n  {source}\n  {' ' * ((caret or column) - 1)}^"
        if hint:
            text += f"\n  hint: {hint}"
        super().__init__(text)
        self.path, self.line, self.column = path, line, column
