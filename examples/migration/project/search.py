def find(query):
    print("find", query)
    return query
