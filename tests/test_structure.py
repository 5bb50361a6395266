"""Rules about the source that the linters have no contract for."""

import ast
from graphlib import TopologicalSorter
from pathlib import Path

import grimp

import orchestra

PACKAGE = Path(orchestra.__file__).parent


def files_with(matches):
    return {
        str(path.relative_to(PACKAGE))
        for path in PACKAGE.rglob("*.py")
        if any(map(matches, ast.walk(ast.parse(path.read_text()))))
    }


def attribute(*names):
    return lambda node: isinstance(node, ast.Attribute) and node.attr in names


def test_no_import_goes_round_in_a_circle_even_for_types():
    graph = grimp.build_graph("orchestra", cache_dir=None)
    imports = {name: graph.find_modules_directly_imported_by(name) for name in graph.modules}
    # Steps are given the models, and a workflow, which models refer to, names its steps' type.
    imports["orchestra.definition.context"].remove("orchestra.models")
    # A reverse relation is a circle by nature. Its type is all that this module has.
    imports["orchestra.models.related"].clear()
    assert len(list(TopologicalSorter(imports).static_order())) == len(imports)


def test_only_the_notes_look_inside_a_memo():
    def looks_inside(node):
        if isinstance(node, ast.Compare):
            return any(map(attribute("memo"), node.comparators))
        return isinstance(node, ast.Subscript | ast.Attribute) and attribute("memo")(node.value)

    assert files_with(looks_inside) == {"core/kernel/notes.py"}


def test_one_file_asks_which_database_it_is():
    assert files_with(attribute("vendor")) == {"store/sql/vendors.py", "models/fields.py"}


def test_one_file_uses_djangos_private_names():
    private = attribute(
        "run_on_commit",
        "atomic_blocks",
        "in_atomic_block",
        "needs_rollback",
        "closed_in_transaction",
        "execute_wrappers",
        "errors_occurred",
        "fields_cache",
        "_raw_delete",
        "get_db_converters",
        "for_update_sql",
        "mark_for_rollback_on_error",
        "_result_cache",
    )
    assert files_with(private) == {"store/django_internals.py"}


def test_no_file_uses_asgirefs_private_names():
    private = attribute(
        "context_to_thread_executor",
        "thread_sensitive_context",
        "single_thread_executor",
        "loop_thread_executors",
    )
    assert files_with(private) == set()


def test_only_the_catalogue_and_the_test_kit_read_the_registry():
    graph = grimp.build_graph("orchestra", cache_dir=None)
    readers = graph.find_modules_that_directly_import("orchestra.definition.registry")
    outside = {name for name in readers if not name.startswith("orchestra.definition.")}
    assert outside == {"orchestra.testing.driver"}
