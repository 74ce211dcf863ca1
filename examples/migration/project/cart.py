def add_item(item):
    print("add_item", item)
    return item
