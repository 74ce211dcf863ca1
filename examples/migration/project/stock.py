def reserve(item):
    print("reserve", item)
    return item
