"""The workflows that this process's code declares."""

from orchestra.definition.declaration import Declaration
from orchestra.definition.definitions import Definition


class Registry(dict[str, Declaration]):
    """Declarations by name. All tenants share them."""

    def definition(self, name: str) -> Definition | None:
        declaration = self.get(name)
        return declaration.definition if declaration else None


registry = Registry()
