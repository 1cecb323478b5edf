from types import ModuleType

TILE_SHAPE: tuple[int, int]
AVAILABLE: list[str]
ACTIVE: str

def load(name: str) -> ModuleType: ...
