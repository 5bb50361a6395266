"""Two orders: one is paid for and shipped, and one waits for its payment."""

from orchestra import engine
from orchestra.models import Instance
from project.demo.stage import Say, tell, work
from project.orders.models import Order, Product


def _place(**quantities: int) -> tuple[Order, Instance]:
    order = Order.objects.create()
    for name, quantity in quantities.items():
        product, _ = Product.objects.update_or_create(name=name, defaults={"stock": 100})
        order.lines.create(product=product, quantity=quantity)
    return order, engine.start("fulfilment", subject=order)


def play(say: Say) -> None:
    say("Orders")
    order, shipped = _place(kettle=1, mug=4)
    engine.send("payment", key=order.pk, variables={"charge": f"CH-{order.pk}"})
    work()
    engine.send("delivered", key=f"PARCEL-{order.pk}")
    tell(say, shipped, "its lines are reserved, it is paid for, and a child workflow ships it")
    tell(say, _place(teapot=1)[1], "it is waiting for its payment")
