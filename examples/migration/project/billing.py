def charge(amount):
    print("charge", amount)
    return amount
