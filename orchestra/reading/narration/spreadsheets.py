"""Text for a CSV file."""


def as_text(cell: str) -> str:
    """Prefix a cell with an apostrophe if a spreadsheet would otherwise run it as a formula."""
    is_formula = cell.lstrip().startswith(("=", "+", "-", "@")) or cell[:1] in ("\t", "\r")
    return f"'{cell}" if is_formula else cell
