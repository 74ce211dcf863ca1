def place(order):
    print("place", order)
    return order
