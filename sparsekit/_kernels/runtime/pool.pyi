import threading

class Limit(threading.local):
    n_threads: int

limit: Limit

def forget_workers() -> None: ...
