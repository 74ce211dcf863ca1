def enqueue(address):
    print("enqueue", address)
    return address
