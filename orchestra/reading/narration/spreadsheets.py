"""Text for a CSV file."""


def as_text(cell: str) -> str:
    """Keep a spreadsheet from taking what a user wrote for a formula."""
    return (
        f"'{cell}"
        if cell.lstrip().startswith(("=", "+", "-", "@")) or cell[:1] in ("\t", "\r")
        else cell
    )
