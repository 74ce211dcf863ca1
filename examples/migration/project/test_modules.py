import unittest

import billing
import cart
import email_queue
import orders
import search
import stock


class Modules(unittest.TestCase):
    def test_each_function_returns_its_argument(self):
        self.assertEqual(billing.charge("x"), "x")
        self.assertEqual(cart.add_item("x"), "x")
        self.assertEqual(email_queue.enqueue("x"), "x")
        self.assertEqual(orders.place("x"), "x")
        self.assertEqual(search.find("x"), "x")
        self.assertEqual(stock.reserve("x"), "x")
