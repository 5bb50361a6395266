"""A function's calls, for mypy and pyright. Each `type: ignore` must hide a real error."""

# pyright: reportUnnecessaryTypeIgnoreComment=error

from typing import assert_type

from orchestra import Context, FunctionContext, Workflow

flow = Workflow("typed")


@flow.step
def count(ctx: Context, text: str, *, letter: str = "a") -> int:
    return text.count(letter)


@flow.step(background=True)
async def fetch(ctx: Context, page: int) -> str:
    return str(page)


@flow.function
async def main(ctx: FunctionContext) -> None:
    assert_type(await ctx.run(count, "text", letter="t"), int)
    assert_type(await ctx.run(fetch, 1), str)
    assert_type(await ctx.all(ctx.run(fetch, page) for page in range(3)), list[str])
    assert_type(await ctx.start(ctx.run(count, "text")), int)
    await ctx.run(count, 1)  # type: ignore[call-overload]
    await ctx.run(count)  # type: ignore[call-overload]
    await ctx.run(count, "text", leter="t")  # type: ignore[call-arg, arg-type]
    await ctx.run(fetch, "one")  # type: ignore[call-overload]
