"""A string that a notebook or a prompt displays as it would be printed."""


class PlainText(str):
    __slots__ = ()

    def __repr__(self) -> str:
        return str(self)
