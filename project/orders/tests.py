from django.test import TestCase

from orchestra import engine
from orchestra.testing import WorkflowTestMixin
from project.orders.models import Order, Product


class FulfilmentTests(WorkflowTestMixin, TestCase):
    def place(self, **quantities):
        self.order = Order.objects.create()
        for name, quantity in quantities.items():
            product = Product.objects.create(name=name, stock=10)
            self.order.lines.create(product=product, quantity=quantity)
        return engine.start("fulfilment", subject=self.order)

    def pay(self):
        engine.send("payment", key=self.order.pk, variables={"charge": "CH-1"})
        self.workflows.drain()

    def stock(self):
        return dict(Product.objects.values_list("name", "stock"))

    def test_a_paid_order_is_shipped(self):
        instance = self.place(kettle=1, mug=4)
        self.workflows.assert_waiting_at(instance, "payment")
        assert self.stock() == {"kettle": 9, "mug": 6}

        self.pay()
        self.workflows.assert_waiting_at(instance.children.get(), "delivery")

        engine.send("delivered", key=f"PARCEL-{self.order.pk}")
        self.workflows.drain()
        self.workflows.assert_path(instance, "reserve", "payment", "ship", "fulfilled")
        self.workflows.assert_consistent()

    def test_an_order_that_is_never_paid_for_is_given_up(self):
        instance = self.place(kettle=1)
        self.workflows.advance(days=3)
        instance.refresh_from_db()
        assert instance.status == "failed"
        assert instance.end_node == "given_up"
        assert self.stock() == {"kettle": 10}

    def test_a_cancelled_order_is_refunded_and_its_stock_returned(self):
        instance = self.place(kettle=1, mug=4)
        self.pay()
        engine.cancel(instance)
        self.workflows.drain()
        assert self.stock() == {"kettle": 10, "mug": 10}
        assert Order.objects.get().refund == "Refund of CH-1"

    def test_a_line_that_is_out_of_stock_returns_those_before_it(self):
        self.place(kettle=1, mug=11)
        self.workflows.drain()
        assert self.stock() == {"kettle": 10, "mug": 10}
        assert Order.objects.get().refund == ""
