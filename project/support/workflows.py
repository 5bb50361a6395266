"""A support agent: a model calls tools until it can answer, and a person allows each refund."""

from dataclasses import dataclass
from decimal import Decimal

from orchestra import Context, FunctionContext, Retry, Workflow
from project.support import pretend_model
from project.support.models import Sale
from project.support.pretend_model import Reply, ToolCall, Turn

MESSAGE = "support message"

flow = Workflow("support", label="Support")


@dataclass(frozen=True)
class Order:
    item: str
    price: Decimal
    refunded: bool


@flow.step(background=True, retry=Retry(5))
def ask_model(ctx: Context, transcript: list[Turn]) -> Reply:
    return pretend_model.reply(transcript)


@flow.step(background=True)
def look_up(ctx: Context, customer: int, number: int) -> Order | None:
    sale = Sale.objects.filter(customer=customer, pk=number).first()
    return Order(sale.item, sale.price, sale.refunded) if sale else None


@flow.step(label="Pay the refund")
def refund(ctx: Context, number: int) -> None:
    Sale.objects.filter(pk=number).update(refunded=True)


allow = flow.task(
    "allow",
    groups=["finance"],
    outcomes=["yes", "no"],
    label="Allow a refund",
    description="Refund ${price} for the ${product}?",
)


async def use_tool(ctx: FunctionContext, customer: int, call: ToolCall) -> Turn:
    """The model chooses the order. Whose it is, and what it cost, come from the database."""
    order = await ctx.run(look_up, customer, call.order)
    if order is None:
        return Turn(f"You have no order #{call.order}.", call)
    if order.refunded:
        return Turn(f"The {order.item} has been refunded.", call)
    if call.tool == "look_up":
        return Turn(f"Order #{call.order} is a {order.item}, for {order.price}.", call)
    if (await ctx.ask(allow, product=order.item, price=order.price)).outcome != "yes":
        return Turn(f"We cannot refund the {order.item}.", call)
    await ctx.run(refund, call.order)
    return Turn(f"We have refunded {order.price} for the {order.item}.", call)


@flow.function(into="answer", label="Answer the customer")
async def converse(ctx: FunctionContext, customer: int, text: str) -> str:
    transcript = [Turn(text)]

    async def listen() -> None:
        while True:
            transcript.append(Turn((await ctx.receive(MESSAGE, key=customer)).text))
            ctx.set(later=[turn.text for turn in transcript[1:] if turn.call is None])

    ctx.start(listen())
    while True:
        read = len(transcript)
        reply = await ctx.run(ask_model, transcript)
        if reply.calls:
            transcript += await ctx.all(use_tool(ctx, customer, call) for call in reply.calls)
        elif len(transcript) == read:  # Or else the customer has said more meanwhile.
            return reply.text


# A customer's first message starts a conversation, and later ones join it until it is answered.
flow.begin_on(MESSAGE, unique=True).then(converse).then(flow.end("answered"))
