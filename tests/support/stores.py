"""Results folders that hold chosen records."""

from trainmark.results.store import Store


def saved(folder, *records):
    store = Store(folder)
    store.prepare()
    for each in records:
        store.save(each)
    return store
