"""Operations that are safe on large tables that are in use."""

from typing import Any

from django.db import migrations

from orchestra.store.sql import vendors


class AddIndexOnline(migrations.AddIndex):
    """Builds an index without blocking writes. Its migration must not be atomic."""

    def database_forwards(
        self, app_label: str, schema_editor: Any, from_state: Any, to_state: Any
    ) -> None:
        using = schema_editor.connection.alias
        model = to_state.apps.get_model(app_label, self.model_name)
        if not self.allow_migrate_model(using, model):
            return
        if vendors.indexes_online_on_request(using):
            # A build that was interrupted leaves an index that is invalid.
            schema_editor.remove_index(model, self.index, concurrently=True)
            schema_editor.add_index(model, self.index, concurrently=True)
        else:
            schema_editor.add_index(model, self.index)


def add_short_id_index() -> migrations.RunPython:
    """Django's models cannot declare it: MariaDB has no index on an expression."""

    def run(schema_editor: Any, *, forwards: bool) -> None:
        using = schema_editor.connection.alias
        build, drop = vendors.short_id_index(using, "orchestra_instance_short_id")
        for statement in build if forwards else drop:
            schema_editor.execute(statement)

    return migrations.RunPython(
        lambda apps, schema_editor: run(schema_editor, forwards=True),
        lambda apps, schema_editor: run(schema_editor, forwards=False),
        hints={"model_name": "instance"},
    )
