class Plan:
    decodes: bool
    width: int
    def __init__(
        self, parameters: list[float], policy: float, decodes: bool, width: int
    ) -> None: ...
